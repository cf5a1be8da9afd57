kernel void copy(global const float4 *from, global float4 *to) {
    to[get_global_id(0)] = from[get_global_id(0)];
}

/* 128 floating-point operations a turn. */
kernel void multiply_add(global float *out, int turns) {
    float16 a = get_global_id(0), b = a + 1, c = a + 2, d = a + 3;
    a += (float16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    b += a, c += b, d += c;
    for (int i = 0; i < turns; i++)
        a = mad(a, .99f, .5f), b = mad(b, .99f, .5f), c = mad(c, .99f, .5f), d = mad(d, .99f, .5f);
    a += b + c + d;
    float4 sum = a.lo.lo + a.lo.hi + a.hi.lo + a.hi.hi;
    out[get_global_id(0)] = sum.x + sum.y + sum.z + sum.w;
}

/* Each word holds its own index, so an address that wraps around shows. */
kernel void stamp(global ulong *words) { words[get_global_id(0)] = get_global_id(0); }

kernel void check(global const ulong *words, global int *wrong) {
    if (words[get_global_id(0)] != get_global_id(0))
        *wrong = 1;
}

/* Each work-item makes an 8 by 8 block of the product. */
kernel void product(global const float *a, global const float *b, global float *c, int n) {
    int column = 8 * get_global_id(0), row = 8 * get_global_id(1);
    float8 sums[8] = {0};
    for (int k = 0; k < n; k++) {
        float8 right = vload8(0, b + k * n + column);
#pragma unroll
        for (int i = 0; i < 8; i++)
            sums[i] = mad(a[(row + i) * n + k], right, sums[i]);
    }
#pragma unroll
    for (int i = 0; i < 8; i++)
        vstore8(sums[i], 0, c + (row + i) * n + column);
}
