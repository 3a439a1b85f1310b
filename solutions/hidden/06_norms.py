from functools import partial

from grader import mistakes
from grader.lessons import l06_norms as lesson


def constant(draw, *shape):
    x = draw.randn(*shape)
    x[0], x[1] = 0, 3
    return x


def shared(arguments):
    case = partial(lesson.rows, arguments)
    return [
        case((1, 1), eps=10.0),
        case((19, 129), "bfloat16", weights="float32", trap=mistakes.LOW_PRECISION),
        case((3, 64), about="constant rows", values=constant, trap=lesson.EPSILON),
        case((2, 1025), stride=2048, trap=mistakes.STRIDES),
        case((2, 8192), "bfloat16"),
    ]


def backward(arguments):
    return [
        *shared(arguments),
        lesson.rows(arguments, (5, 33), stride=40, dy=(1, 7), trap=lesson.DY_STRIDES),
        lesson.rows(arguments, (67, 20), "float16", weights="float32", trap=lesson.SHARES),
    ]


CASES = {
    "rms_norm_fused": shared(lesson.for_rms_norm),
    "layer_norm_fused": shared(lesson.for_layer_norm),
    "rms_backward_separate": backward(lesson.for_backward),
    "rms_backward_fused": backward(lesson.for_backward),
    "rms_norm_autograd": [
        *backward(lesson.for_training),
        lesson.rows(lesson.for_training, (24,)),
        lesson.rows(lesson.for_training, (2, 3, 2, 24), dy=(0, 0, 0, 0), trap=lesson.DY_STRIDES),
    ],
}
