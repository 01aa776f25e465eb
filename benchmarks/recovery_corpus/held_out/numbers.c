#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

struct colour { unsigned char r, g, b; };
struct running { long count; double mean, spread; };

//// I(least_multiple(ri(0, 999), ri(0, 999)));
unsigned long least_multiple(unsigned a, unsigned b) {
    if (a == 0 || b == 0) return 0;
    unsigned x = a, y = b;
    while (x != y) {
        if (x > y) x -= y;
        else y -= x;
    }
    return (unsigned long)a / x * b;
}

//// I(is_armstrong(ri(0, 500)));
bool is_armstrong(int n) {
    int digits = 0, sum = 0;
    for (int t = n; t; t /= 10) digits++;
    for (int t = n; t; t /= 10) sum += (int)pow(t % 10, digits);
    return sum == n;
}

//// I(totient(ri(1, 5000)));
int totient(int n) {
    int result = n;
    for (int p = 2; p * p <= n; p++) {
        if (n % p) continue;
        while (n % p == 0) n /= p;
        result -= result / p;
    }
    return n > 1 ? result - result / n : result;
}

//// long *xy = longs(2, 0, 0); I(extended_gcd(ri(0, 999), ri(0, 999), xy, xy + 1));
long extended_gcd(long a, long b, long *x, long *y) {
    if (b == 0) {
        *x = 1;
        *y = 0;
        return a;
    }
    long x1, y1, g = extended_gcd(b, a % b, &x1, &y1);
    *x = y1;
    *y = x1 - a / b * y1;
    return g;
}

//// I(is_happy(ri(1, 999)));
bool is_happy(unsigned n) {
    while (n != 1 && n != 4) {
        unsigned next = 0;
        for (; n; n /= 10) next += (n % 10) * (n % 10);
        n = next;
    }
    return n == 1;
}

//// I(to_bcd(ri(0, 9999)));
uint16_t to_bcd(uint16_t value) {
    return value / 1000 << 12 | value / 100 % 10 << 8 | value / 10 % 10 << 4 | value % 10;
}

//// I(from_gray(ru()));
uint32_t from_gray(uint32_t gray) {
    for (uint32_t mask = gray >> 1; mask; mask >>= 1) gray ^= mask;
    return gray;
}

//// I(sign_extend(ru(), ri(1, 32)));
int64_t sign_extend(uint32_t value, int bits) {
    return (int64_t)((uint64_t)value << (64 - bits)) >> (64 - bits);
}

//// I(checked_multiply(ru(), ru(), ints(1, 0, 0)));
bool checked_multiply(int a, int b, int *product) {
    long long wide = (long long)a * b;
    if (wide != (int)wide) return false;
    *product = wide;
    return true;
}

//// I(next_random((uint64_t *)longs(1, 1, 1L << 60)));
uint32_t next_random(uint64_t *state) {
    uint64_t old = *state;
    *state = old * 6364136223846793005 + 1442695040888963407;
    uint32_t mixed = ((old >> 18) ^ old) >> 27, turn = old >> 59;
    return mixed >> turn | mixed << (-turn & 31);
}

//// I(day_of_year(ri(1890, 2110), ri(1, 12), ri(1, 28)));
int day_of_year(int year, int month, int day) {
    int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    if (year % 400 == 0 || (year % 4 == 0 && year % 100)) lengths[1]++;
    for (int m = 0; m < month - 1; m++) day += lengths[m];
    return day;
}

//// I(josephus(ri(1, 60), ri(1, 9)));
int josephus(int people, int step) {
    return people == 1 ? 0 : (josephus(people - 1, step) + step) % people;
}

//// I(income_tax(ri(-5, 200000)));
long income_tax(long income) {
    if (income <= 10000) return 0;
    if (income <= 40000) return (income - 10000) * 12 / 100;
    if (income <= 90000) return 3600 + (income - 40000) * 22 / 100;
    return 14600 + (income - 90000) * 35 / 100;
}

//// I(align_up(ru() >> 1, 1ul << ri(0, 12)));
size_t align_up(size_t size, size_t alignment) {
    return (size + alignment - 1) & ~(alignment - 1);
}

//// I(pack_565((struct colour *)bytes(3, 0, 255)));
uint16_t pack_565(const struct colour *c) {
    return (c->r >> 3) << 11 | (c->g >> 2) << 5 | c->b >> 3;
}

//// I(luminance((struct colour *)bytes(3, 0, 255)));
unsigned char luminance(const struct colour *c) {
    return 0.299f * c->r + 0.587f * c->g + 0.114f * c->b + 0.5f;
}

//// struct running r = {0}; for (int i = ri(0, 9); i--;) observe(&r, rd(-9, 9)); I(r.count); D(r.mean); D(r.spread);
void observe(struct running *r, double x) {
    double before = x - r->mean;
    r->mean += before / ++r->count;
    r->spread += before * (x - r->mean);
}

//// D(wrap_degrees(rd(-999, 999)));
double wrap_degrees(double angle) {
    angle = fmod(angle, 360);
    if (angle > 180) return angle - 360;
    return angle <= -180 ? angle + 360 : angle;
}

//// D(integer_power(rd(-3, 3), ri(-9, 9)));
double integer_power(double x, int n) {
    double result = 1;
    for (unsigned e = abs(n); e; e /= 2, x *= x)
        if (e % 2) result *= x;
    return n < 0 ? 1 / result : result;
}

//// D(taylor_sine(rd(-3, 3), ri(0, 12)));
float taylor_sine(float x, int terms) {
    float term = x, sum = 0;
    for (int k = 1; k <= terms; k++) {
        sum += term;
        term *= -x * x / (2 * k * (2 * k + 1));
    }
    return sum;
}

//// D(trapezoid(ri(0, 1) ? sin : exp, rd(-2, 0), rd(0, 2), ri(1, 20)));
double trapezoid(double (*f)(double), double a, double b, int steps) {
    double h = (b - a) / steps, sum = (f(a) + f(b)) / 2;
    for (int i = 1; i < steps; i++) sum += f(a + i * h);
    return sum * h;
}

//// int n = ri(0, 8); D(polygon_area(doubles(n, -9, 9), doubles(n, -9, 9), n));
double polygon_area(const double *x, const double *y, int n) {
    double twice = 0;
    for (int i = 0, j = n - 1; i < n; j = i++) twice += (x[j] + x[i]) * (y[j] - y[i]);
    return fabs(twice) / 2;
}

//// int n = ri(1, 12); softmax(floats(n, -5, 5), n);
void softmax(float *values, int n) {
    float top = values[0], sum = 0;
    for (int i = 1; i < n; i++) top = fmaxf(top, values[i]);
    for (int i = 0; i < n; i++) sum += values[i] = expf(values[i] - top);
    for (int i = 0; i < n; i++) values[i] /= sum;
}

//// I(nearly_equal(ri(0, 9) ? rd(0.9, 1.1) : NAN, rd(0.9, 1.1), rd(0, 0.1)));
int nearly_equal(double a, double b, double tolerance) {
    if (isnan(a) || isnan(b)) return -1;
    return fabs(a - b) <= tolerance * fmax(fabs(a), fabs(b));
}

//// I(bmi_class(rd(40, 130), rd(1.4, 2.1)));
int bmi_class(float kilograms, float metres) {
    float index = kilograms / (metres * metres);
    return (index >= 18.5f) + (index >= 25) + (index >= 30);
}
