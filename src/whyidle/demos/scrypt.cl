/* scrypt (RFC 7914) with r = 1 and p = 1. The password is 32 bytes, the salt is the label's
 * index as 8 big-endian bytes, and a label is the first 16 bytes of the result. */

#define SWAP(x) (rotate((x) & 0x00FF00FFu, 24u) | rotate((x) & 0xFF00FF00u, 8u))
#define RIGHT(x, n) rotate((x), 32u - (n))

/* SHA256_START and SHA256_ROUNDS are derived from the primes by labels.py. */
constant uint START[8] = {SHA256_START};
constant uint ROUNDS[64] = {SHA256_ROUNDS};

/* Overwrites the block. */
void compress(uint *state, uint *w) {
    uint a = state[0], b = state[1], c = state[2], d = state[3];
    uint e = state[4], f = state[5], g = state[6], h = state[7];
    for (int i = 0; i < 64; i++) {
        if (i >= 16) {
            uint x = w[(i + 1) & 15], y = w[(i + 14) & 15];
            w[i & 15] += (RIGHT(x, 7) ^ RIGHT(x, 18) ^ x >> 3) + w[(i + 9) & 15] +
                         (RIGHT(y, 17) ^ RIGHT(y, 19) ^ y >> 10);
        }
        uint t = h + (RIGHT(e, 6) ^ RIGHT(e, 11) ^ RIGHT(e, 25)) + bitselect(g, f, e) + ROUNDS[i] +
                 w[i & 15];
        uint u = (RIGHT(a, 2) ^ RIGHT(a, 13) ^ RIGHT(a, 22)) + bitselect(b, c, a ^ b);
        h = g, g = f, f = e, e = d + t, d = c, c = b, b = a, a = t + u;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

void begin_keyed(uint *state, constant uint *password, uint pad) {
    uint block[16];
    for (int i = 0; i < 16; i++)
        block[i] = (i < 8 ? SWAP(password[i]) : 0) ^ pad;
    for (int i = 0; i < 8; i++)
        state[i] = START[i];
    compress(state, block);
}

void hash_words(uint *state, const uint *words, int count) {
    uint block[16];
    for (int done = 0; done <= count; done += 16) {
        for (int i = 0; i < 16; i++)
            block[i] = done + i < count ? words[done + i] : done + i == count ? 0x80000000u : 0;
        if (done + 16 > count)
            block[15] = (16 + count) * 32; /* the key's block came first */
        compress(state, block);
    }
}

/* `count` modulo 16 must be below 14, so that the padding fits its last block. */
void hmac(uint *out, constant uint *password, const uint *words, int count) {
    uint inner[8];
    begin_keyed(inner, password, 0x36363636u);
    hash_words(inner, words, count);
    begin_keyed(out, password, 0x5C5C5C5Cu);
    hash_words(out, inner, 8);
}

#define QUARTER(a, b, c, d)                                                                        \
    x.b ^= rotate(x.a + x.d, 7u), x.c ^= rotate(x.b + x.a, 9u), x.d ^= rotate(x.c + x.b, 13u),     \
        x.a ^= rotate(x.d + x.c, 18u)

#define SALSA(block, other)                                                                        \
    do {                                                                                           \
        uint16 x = block ^= other;                                                                 \
        for (int round = 0; round < 4; round++) {                                                  \
            QUARTER(s0, s4, s8, sc), QUARTER(s5, s9, sd, s1);                                      \
            QUARTER(sa, se, s2, s6), QUARTER(sf, s3, s7, sb);                                      \
            QUARTER(s0, s1, s2, s3), QUARTER(s5, s6, s7, s4);                                      \
            QUARTER(sa, sb, s8, s9), QUARTER(sf, sc, sd, se);                                      \
        }                                                                                          \
        block += x;                                                                                \
    } while (0)

kernel void scrypt(ulong first_index, constant uint *password, global uint16 *scratch,
                   global uint4 *labels) {
    ulong index = first_index + get_global_id(0);
    global uint16 *table = scratch + get_global_id(0) * (2 * COST);
    uint words[33], digest[8];

    for (int part = 0; part < 4; part++) {
        uint salt[3] = {index >> 32, (uint)index, part + 1};
        hmac(digest, password, salt, 3);
        for (int i = 0; i < 8; i++)
            words[8 * part + i] = SWAP(digest[i]);
    }
    uint16 low = vload16(0, words), high = vload16(1, words);
    for (uint i = 0; i < COST; i++) {
        table[2 * i] = low, table[2 * i + 1] = high;
        SALSA(low, high);
        SALSA(high, low);
    }
    for (uint i = 0; i < COST; i++) {
        uint row = high.s0 & (COST - 1);
        low ^= table[2 * row], high ^= table[2 * row + 1];
        SALSA(low, high);
        SALSA(high, low);
    }
    vstore16(low, 0, words), vstore16(high, 1, words);
    for (int i = 0; i < 32; i++)
        words[i] = SWAP(words[i]);
    words[32] = 1;
    hmac(digest, password, words, 33);
    labels[get_global_id(0)] =
        (uint4)(SWAP(digest[0]), SWAP(digest[1]), SWAP(digest[2]), SWAP(digest[3]));
}
