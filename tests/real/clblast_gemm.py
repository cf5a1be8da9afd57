import numpy as np
import pyclblast
import pyopencl as cl
import pyopencl.array

queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
a, b, c = (cl.array.to_device(queue, np.ones((64, 64), np.float32)) for _ in range(3))
for _ in range(5):
    pyclblast.gemm(queue, 64, 64, 64, a, b, c, a_ld=64, b_ld=64, c_ld=64)
print((c + a).get().sum())
