"""A NumPy product, measured in three ways. Run it alone, or with `rawpmc run -- python product.py`."""

import numpy

import rawpmc

SIZE = 200
a, b = numpy.random.default_rng(1).random((2, SIZE, SIZE))

# BLAS may share a product among its threads, and only a process-wide region counts them all.
for _ in range(3):
    with rawpmc.process_region("product"):
        rawpmc.work("flops", 2 * SIZE**3)
        c = a @ b

with rawpmc.Metrics() as m:
    c.sum()
print(m, end="\n\n")

print(rawpmc.benchmark(lambda: a[0] @ b[0], elements=SIZE))
