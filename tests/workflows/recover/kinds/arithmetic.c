#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

//// I(divisions(ru(), ru(), ru()));
long divisions(int a, unsigned b, long c) {
    return a / 7 + a % 10 + a / 8 + a % 16 + b / 7 + b % 1000 + c / 1000003 + c % 4 + a / -3;
}

//// I(narrow_divisions(ru(), ru(), ri(1, 100)));
int narrow_divisions(short a, unsigned char b, signed char c) {
    return a / 10 + (unsigned short)a % 7 + b / 3 + b % c + a / c + (signed char)b / 5;
}

//// I(shifts(ru(), ru(), ri(1, 31)));
long shifts(int a, unsigned long b, int n) {
    unsigned u = a;
    return (a >> n) ^ (u >> n) ^ (b << n | b >> (64 - n)) ^ (u << n | u >> (32 - n)) ^ 1L << (n + 30);
}

//// I(partial_registers(ru(), ru()));
unsigned partial_registers(unsigned a, unsigned short b) {
    unsigned char low = a + b, high = (a >> 8) - (b >> 8);
    return (a & 0xffff0000) | (unsigned short)(low << 8 | high) | (signed char)low < (signed char)high;
}

//// I(carries(ru(), ru(), ru()));
unsigned long carries(unsigned long a, unsigned long b, unsigned c) {
    unsigned long sum = a + b;
    int product;
    return (sum < a ? ~0UL : sum) + (c < 10 ? 5 : 9) + __builtin_mul_overflow((int)a, (int)c, &product);
}

//// I(bit_counts(ru() | 256));
int bit_counts(unsigned long x) {
    return __builtin_clzl(x) + 64 * __builtin_ctz(x) + __builtin_bswap32(x) + __builtin_bswap16(x);
}

//// I(population(ru()));
int population(unsigned long x) { return __builtin_popcountl(x) + 100 * __builtin_parity(x); }

//// I(modular_product(ru(), ru(), ru() | 1));
unsigned long modular_product(unsigned long a, unsigned long b, unsigned long m) {
#ifdef __SIZEOF_INT128__
    return (unsigned __int128)a * b % m;
#else
    return (uint64_t)a * b % m;
#endif
}

//// double v[] = {NAN, 0.0, -0.0, 1, INFINITY}; I(orderings(v[ri(0, 4)], v[ri(0, 4)]));
int orderings(double a, double b) {
    return (a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | !(a > b) << 4 | !!isnan(a) << 5
        | !!isinf(b) << 6 | !!signbit(a) << 7;
}

//// float v[] = {NAN, 0, -2, 1}; D(extremes(v[ri(0, 3)], v[ri(0, 3)]));
float extremes(float a, float b) { return (a < b ? a : b) * 3 + (a >= b ? -a : fabsf(b)); }

//// D(conversions(ru(), ru(), rd(0, 1e19)));
double conversions(unsigned long a, unsigned b, double c) {
    return (float)a + (double)b + (unsigned long)c % 1000 + (unsigned char)fmod(c, 200);
}

//// D(roundings(rd(-50, 50), rd(-50, 50)));
double roundings(double a, float b) {
    return floor(a) + 100 * ceilf(b) + trunc(a * 3) + lround(b) + copysign(2, a) + rint(a) + fmax(a, b);
}

//// D(reinterpreted(rd(0.1, 900)));
float reinterpreted(float x) {
    uint32_t bits;
    memcpy(&bits, &x, 4);
    bits = 0x5f3759df - (bits >> 1);
    memcpy(&x, &bits, 4);
    return x;
}

//// D(many_arguments(1, rd(0, 9), ru(), 3, 4, rd(0, 9), 5, 6, ri(-9, 9), ru() >> 9));
double many_arguments(int a, float x, char b, int c, int d, double y, int e, int f, short g, long h) {
    return a + x + (signed char)b + c * d + y + e - f + g + h;
}

//// D(unused_arguments(1, 2, 3, rd(0, 9), ri(0, 9)));
float unused_arguments(int a, double x, int b, float y, int c) { return y + c; }

//// D(same_float(rd(-9, 9), ri(0, 1)));
float same_float(float x, int keep) { return keep ? x : 0; }

//// I(counts_floats(floats(9, -5, 5), ri(0, 9), rd(-5, 5)));
int counts_floats(const float *values, int n, float limit) {
    int i = 0;
    while (i < n && values[i] * 2 < limit) i++;
    return i;
}

//// I(dense_switch(ri(-5, 14), ri(-99, 99)));
int dense_switch(int code, int x) {
    switch (code) {
    case -2: x += 3;
    case -1: x *= 5; break;
    case 0: case 7: return x - 1;
    case 1: x ^= 9;
    case 2: x = -x;
    case 3: x <<= 0; break;
    case 5: return x / 3;
    case 9: x = 77; break;
    default: x++;
    }
    return x + code;
}

//// I(switch_in_loop(text("+-*/<>=!ab0", 20)));
int switch_in_loop(const char *s) {
    unsigned value = 1;
    for (; *s; s++) {
        switch (*s) {
        case '+': value += 7; break;
        case '-': value -= 2; continue;
        case '*': value *= 3; break;
        case '/': value /= 2; break;
        case '<': value <<= 1; break;
        case '0': if (value & 1) goto done;
        case '>': value >>= 1; break;
        case '=': return -1;
        }
        value++;
    }
done:
    return value;
}

//// S(switch_of_strings(ri(-1, 7)));
const char *switch_of_strings(int n) {
    switch (n) {
    case 1: return "one";
    case 2: return "two \"2\"";
    case 3: return "";
    case 4: return "four\n";
    case 5: return "f\xffve??!";
    }
    return "many";
}

//// I(bit_test(ri(0, 127)));
bool bit_test(int c) { return c == ' ' || c == '\t' || c == '\n' || c == ',' || c == ';'; }

//// I(recursion(ri(0, 2), ri(0, 4)));
int recursion(int m, int n) {
    return !m ? n + 1 : !n ? recursion(m - 1, 1) : recursion(m - 1, recursion(m, n - 1));
}

//// D(float_recursion(rd(-2, 2), ri(-9, 9)));
double float_recursion(double x, int n) {
    if (n < 0) return 1 / float_recursion(x, -n);
    if (!n) return 1;
    double half = float_recursion(x, n / 2);
    return n & 1 ? half * half * x : half * half;
}

//// void_recursion(ints(12, -9, 9), 0, ri(0, 11));
void void_recursion(int *a, int low, int high) {
    if (low >= high) return;
    int pivot = a[high], at = low;
    for (int i = low; i <= high; i++)
        if (a[i] <= pivot) { int t = a[i]; a[i] = a[at]; a[at++] = t; }
    void_recursion(a, low, at - 2);
    void_recursion(a, at, high);
}

//// I(irreducible(ri(0, 30)));
int irreducible(int n) {
    int total = 0;
    if (n & 1) goto middle;
    while (n > 0) {
        total += n--;
    middle:
        total ^= n--;
    }
    return total;
}

//// I(rotating_variables(ri(0, 20)));
unsigned rotating_variables(int n) {
    unsigned a = 1, b = 2, c = 3;
    while (n--) { unsigned t = a; a = b; b = c; c = t + (n & 1) * a; }
    return a * 100 + b * 10 + c;
}
