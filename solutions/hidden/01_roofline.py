from grader.cases import Case
from grader.lessons.l01_roofline import OUTLIER, toy, vectors

CASES = {
    "matmul_cost": [
        Case(
            "random sizes",
            lambda d: {name: d.number(1, 5000) for name in "mkn"} | {"itemsize": d.number(1, 9)},
        )
    ],
    "time_floor": [
        Case(
            f"random amounts around 1e{power} FLOPs",
            lambda d, power=power: {
                "flops": d.number(1, 1000) * 10.0 ** (power - 2),
                "nbytes": d.number(1, 1000) * 1e6,
                "peak": d.number(10, 1000) * 1e12,
                "bandwidth": d.number(100, 8000) * 1e9,
            },
        )
        for power in (6, 11, 15)
    ],
    "add_scalar": [vectors(33, "float16"), vectors(17, "bfloat16")],
    "add": [vectors(1), vectors(1023), vectors(2049, "bfloat16"), vectors(8193)],
    "time_kernel": [
        toy("all quirks at once", OUTLIER, 9, warm=9, launch=140, compile=900_000, hiccup=75)
    ],
}
