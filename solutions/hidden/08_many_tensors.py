from grader.lessons import l08_many_tensors as lesson

LION = [
    lesson.step([(1,)]),
    lesson.step([(2048,), (4097,), (3, 5, 7), (), (4096,)], settings=(0.03, 0.8, 0.6, 0.0)),
    lesson.step([(0,), (0, 4), (9,), (0,), (2100,), (0,)], "empty tensors", trap=lesson.EMPTY),
    lesson.step([(n,) for n in range(5, 22)]),
]

CASES = {
    "lion_op_by_op": LION,
    "lion_fused": LION,
    "lion_pointer_table": LION,
    "lion_balanced": LION,
    "total_grad_norm": [
        lesson.norm([(1,)]),
        lesson.norm([(8192,), (16_385,), (3, 5, 7), ()], "bfloat16"),
        lesson.norm([(0,), (0, 4), (9,), (0,), (9000,), (0,)], trap=lesson.EMPTY),
        lesson.norm([(n,) for n in range(5, 38)], "float16"),
    ],
}
