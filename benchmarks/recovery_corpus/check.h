/* What a test may use: seeded inputs, and printers for everything that it observes.
   Every input has exactly the size asked for, and lies between guard bytes that are printed too. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned long long seed = 88172645463325252ull;
static unsigned char arena[1 << 20];
static size_t used;

static unsigned long long r64(void) {
    seed ^= seed << 13;
    seed ^= seed >> 7;
    return seed ^= seed << 17;
}

/* An integer from lo to hi, often one of the two. */
static long ri(long lo, long hi) {
    unsigned long long pick = r64() % 12;
    return pick == 0 ? lo : pick == 1 ? hi : lo + (long)(r64() % (unsigned long long)(hi - lo + 1));
}

/* Any bits, of any length. */
static unsigned long long ru(void) { return r64() >> (r64() % 3 ? r64() % 64 : 0); }

static double rd(double lo, double hi) {
    double value = lo + (hi - lo) * (double)(r64() % 100001) / 100000;
    return r64() % 4 == 0 && floor(value) >= lo ? floor(value) : value;
}

static void *room(size_t size) {
    void *block = arena + used + 16;
    used += (size + 47) / 16 * 16;
    return block;
}

#define ARRAY_OF(name, type, make)                  \
    static type *name(int n, double lo, double hi) { \
        type *values = room(n * sizeof(type));      \
        for (int i = 0; i < n; i++) values[i] = make(lo, hi); \
        return values;                              \
    }
ARRAY_OF(ints, int, ri)
ARRAY_OF(longs, long, ri)
ARRAY_OF(shorts, short, ri)
ARRAY_OF(bytes, unsigned char, ri)
ARRAY_OF(floats, float, rd)
ARRAY_OF(doubles, double, rd)

static int *sorted(int n) {
    int *values = ints(n, 0, 3);
    for (int i = 1; i < n; i++) values[i] += values[i - 1];
    return values;
}

static char *text(const char *alphabet, int longest) {
    int n = ri(0, longest);
    char *s = room(n + 1);
    for (int i = 0; i < n; i++) s[i] = alphabet[r64() % strlen(alphabet)];
    s[n] = 0;
    return s;
}
#define WORDS text("abcxyzAEIOUaeiouQZ019  .,_-\t\xe9", 40)

#define I(value) printf("%lld ", (long long)(value))
static void D(double value) { isnan(value) ? printf("nan ") : printf("%.17g ", value); }
static void S(const char *s) { printf("[%s] ", s ? s : "(null)"); }
#define EACH(print, values, n) for (int each = 0; (values) && each < (n); each++) print((values)[each])
#define AT(pointer, base) do { const char *at = (void *)(pointer); I(at ? at - (char *)(base) : -1); } while (0)

static void trial(void);

int main(void) {
    for (int round = 0; round < 300; round++) {
        memset(arena, 0x5a, sizeof arena / 16);
        used = 0;
        trial();
        unsigned long long digest = 0;
        for (size_t i = 0; i < used; i++) digest = digest * 1099511628211ull + arena[i];
        printf("| %llx\n", digest);
    }
    return 0;
}
