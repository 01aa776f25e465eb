#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

struct vector { float x, y, z; };

//// D(to_fahrenheit(rd(-50, 50)));
float to_fahrenheit(float celsius) {
    return celsius * 9.0f / 5.0f + 32.0f;
}

//// D(fraction(rd(-9, 9)));
float fraction(float x) {
    return x - (int)x;
}

//// int n = ri(1, 20); D(mean(doubles(n, -9, 9), n));
double mean(const double *values, int n) {
    double sum = 0;
    for (int i = 0; i < n; i++) sum += values[i];
    return sum / n;
}

//// int n = ri(1, 20); D(deviation(floats(n, -9, 9), n));
float deviation(const float *values, int n) {
    float average = 0, spread = 0;
    for (int i = 0; i < n; i++) average += values[i];
    average /= n;
    for (int i = 0; i < n; i++) spread += fabsf(values[i] - average);
    return spread / n;
}

//// int n = ri(0, 9); I(any_close(floats(n, -9, 9), n, rd(0, 1)));
bool any_close(const float *values, int n, float threshold) {
    for (int i = 0; i < n; i++)
        for (int j = i + 1; j < n; j++)
            if (fabs(values[i] - values[j]) < threshold) return true;
    return false;
}

//// D(distance(rd(-9, 9), rd(-9, 9), rd(-9, 9), rd(-9, 9)));
double distance(double x1, double y1, double x2, double y2) {
    return sqrt((x2 - x1) * (x2 - x1) + (y2 - y1) * (y2 - y1));
}

//// int n = ri(0, 8); D(polynomial(doubles(n, -3, 3), n, rd(-2, 2)));
double polynomial(const double *coefficients, int n, double x) {
    double value = 0;
    for (int i = n - 1; i >= 0; i--) value = value * x + coefficients[i];
    return value;
}

//// D(newton_root(rd(-2, 500)));
double newton_root(double x) {
    if (x <= 0) return 0;
    double guess = x;
    while (fabs(guess * guess - x) > 1e-9) guess = (guess + x / guess) / 2;
    return guess;
}

//// int n = ri(2, 20); rescale(floats(n, -99, 99), n);
void rescale(float *values, int n) {
    float lo = values[0], hi = values[0];
    for (int i = 1; i < n; i++) {
        if (values[i] < lo) lo = values[i];
        if (values[i] > hi) hi = values[i];
    }
    if (hi == lo) return;
    for (int i = 0; i < n; i++) values[i] = (values[i] - lo) / (hi - lo);
}

//// D(heron(rd(1, 9), rd(1, 9), rd(1, 9)));
float heron(float a, float b, float c) {
    if (a + b <= c || a + c <= b || b + c <= a) return -1;
    float s = (a + b + c) / 2;
    return roundf(sqrtf(s * (s - a) * (s - b) * (s - c)) * 100) / 100;
}

//// double *r = doubles(2, 0, 0); I(quadratic(rd(1, 3), rd(-6, 6), rd(-3, 3), r, r + 1));
int quadratic(double a, double b, double c, double *first, double *second) {
    double d = b * b - 4 * a * c;
    if (d < 0) return 0;
    *first = (-b + sqrt(d)) / (2 * a);
    *second = (-b - sqrt(d)) / (2 * a);
    return d == 0 ? 1 : 2;
}

//// D(compound(rd(0, 999), rd(0, 9), ri(0, 30)));
double compound(double principal, double percent, int years) {
    return principal * pow(1 + percent / 100, years);
}

//// D(sigmoid(rd(-9, 9)));
double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

//// I(round_away(rd(-9, 9)));
long round_away(double x) {
    return x >= 0 ? (long)floor(x + 0.5) : (long)ceil(x - 0.5);
}

//// int n = ri(0, 30); D(dot(floats(n, -9, 9), floats(n, -9, 9), n));
float dot(const float *a, const float *b, size_t n) {
    float sum = 0;
    for (size_t i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}

//// int n = ri(0, 30); add_scaled(doubles(n, -9, 9), doubles(n, -9, 9), rd(-2, 2), n);
void add_scaled(double *y, const double *x, double factor, int n) {
    for (int i = 0; i < n; i++) y[i] += factor * x[i];
}

//// normalise((struct vector *)floats(3, -2, 2));
void normalise(struct vector *v) {
    float length = sqrtf(v->x * v->x + v->y * v->y + v->z * v->z);
    if (length > 0) {
        v->x /= length;
        v->y /= length;
        v->z /= length;
    }
}

//// I(grade(ri(0, 20) ? rd(0, 4.2) : NAN));
char grade(float points) {
    if (points >= 3.7f) return 'A';
    if (points > 2.7) return 'B';
    if (points > 1.7) return 'C';
    return points == 0 ? 'F' : 'D';
}

//// D(smoothstep(rd(-2, 0), rd(1, 3), ri(0, 20) ? rd(-3, 4) : NAN));
float smoothstep(float lo, float hi, float x) {
    float t = (x - lo) / (hi - lo);
    t = t < 0 ? 0 : t > 1 ? 1 : t;
    return t * t * (3 - 2 * t);
}

//// D(leibniz_pi(ri(0, 200)));
double leibniz_pi(unsigned terms) {
    double sum = 0, sign = 1;
    for (unsigned i = 0; i < terms; i++, sign = -sign) sum += sign / (2 * i + 1);
    return 4 * sum;
}

//// double *p = doubles(2, 0, 0); from_polar(rd(0, 9), rd(-360, 360), p, p + 1);
void from_polar(double radius, double degrees, double *x, double *y) {
    *x = radius * cos(degrees * M_PI / 180);
    *y = radius * sin(degrees * M_PI / 180);
}

//// I(escape_time(rd(-2, 1), rd(-1, 1), ri(0, 50)));
int escape_time(double cr, double ci, int limit) {
    double r = 0, i = 0;
    int n = 0;
    for (; n < limit && r * r + i * i <= 4; n++) {
        double next = r * r - i * i + cr;
        i = 2 * r * i + ci;
        r = next;
    }
    return n;
}

//// int n = ri(0, 12); D(entropy(ints(n, 0, 9), n));
double entropy(const int *counts, int n) {
    double total = 0, bits = 0;
    for (int i = 0; i < n; i++) total += counts[i];
    for (int i = 0; i < n; i++)
        if (counts[i] > 0) bits -= counts[i] / total * log2(counts[i] / total);
    return bits;
}

//// int n = ri(0, 12); I(ceiling_squares(floats(n, -9, 9), n));
int ceiling_squares(const float *values, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += (int)ceilf(values[i]) * (int)ceilf(values[i]);
    return sum;
}

//// int n = ri(1, 9); float *d = derivative(floats(n, -9, 9), n); EACH(D, d, n - 1);
float *derivative(const float *coefficients, int n) {
    float *result = malloc(n * sizeof *result);
    for (int i = 1; i < n; i++) result[i - 1] = i * coefficients[i];
    return result;
}

//// D(percent_of(ru(), ru()));
double percent_of(unsigned long part, unsigned long whole) {
    return whole ? 100.0 * part / whole : NAN;
}
