"""Times one function. The real nnabla runs this file too, as a server: it stands alone."""

import json
import os
import sys
import time

import numpy as np

import nnabla as nn
import nnabla.function_bases as F

WARM_UP_STEPS = 3  # nevel plans a graph on its third run
LEAST_STEPS = 3


def applier(function, arrays, needs, args, n_outputs):
    """What applies the function to the same variables each time, and gives its first output."""
    inputs = [
        nn.Variable.from_numpy_array(x, need_grad=need)
        for x, need in zip(arrays, needs, strict=True)
    ]

    def apply():
        made = getattr(F, function)(*inputs, **args, n_outputs=n_outputs)
        return made[0] if isinstance(made, tuple) else made

    return apply


def best_step(apply, seconds, anew):
    """The shortest forward and, if one is needed, backward pass. Noise only ever adds time.

    The clock is this thread's CPU time, which stands still while other programs have the core.
    Where the data decides a result's size, nnabla does the work as it sets the function up, and
    not when it runs again. Such a function must be applied `anew` in each step.
    """
    y = apply()
    dy = nn.NdArray.from_numpy_array(np.ones(y.shape, np.float32))
    gradients = [x.grad for x in y.parent.inputs if x.need_grad]

    def step():
        start = time.thread_time()
        for gradient in gradients:
            gradient.zero()  # as a solver does
        if anew:
            with nn.auto_forward():
                result = apply()
        else:
            (result := y).forward(clear_no_need_grad=True)
        result.data.get_data("r")  # a fill is put off until something reads it
        if result.need_grad:
            result.backward(dy, clear_buffer=True)
        return time.thread_time() - start

    for _ in range(WARM_UP_STEPS):
        step()
    times = []
    while len(times) < LEAST_STEPS or sum(times) < seconds:
        times.append(step())
    return min(times)


def serve():
    """Answer each line of JSON with a time, or with the reason why there is none."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # nnabla prints to stdout
    for line in sys.stdin:
        job = json.loads(line)
        with np.load(job.pop("file")) as stored:
            arrays = [stored[f"arr_{i}"] for i in range(len(stored.files))]
        try:
            seconds, anew = job.pop("seconds"), job.pop("anew")
            answer = best_step(applier(arrays=arrays, **job), seconds, anew)
        except Exception as error:
            answer = f"{type(error).__name__}: {error}".strip().splitlines()[-1]
        print("\n" + json.dumps({"answer": answer}), file=answers)


if __name__ == "__main__":
    serve()
