#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

//// I(gcd(ri(-500, 500), ri(-500, 500)));
int gcd(int a, int b) {
    while (b != 0) {
        int t = a % b;
        a = b;
        b = t;
    }
    return abs(a);
}

//// I(is_prime(ri(-5, 400)));
bool is_prime(int n) {
    if (n < 2) return false;
    for (int i = 2; i * i <= n; i++)
        if (n % i == 0) return false;
    return true;
}

//// I(fibonacci(ri(0, 90)));
long long fibonacci(int n) {
    long long a = 0, b = 1;
    for (int i = 0; i < n; i++) {
        long long next = a + b;
        a = b;
        b = next;
    }
    return a;
}

//// I(factorial(ri(0, 20)));
unsigned long factorial(unsigned n) {
    return n <= 1 ? 1 : n * factorial(n - 1);
}

//// I(digit_sum(ri(-99999, 99999)));
int digit_sum(int n) {
    int sum = 0;
    if (n < 0) n = -n;
    while (n > 0) {
        sum += n % 10;
        n /= 10;
    }
    return sum;
}

//// I(reverse_digits(ri(-2000000000, 2000000000)));
int reverse_digits(int n) {
    long reversed = 0;
    for (; n; n /= 10) reversed = reversed * 10 + n % 10;
    return reversed > INT_MAX || reversed < INT_MIN ? 0 : (int)reversed;
}

//// I(collatz_steps(ri(1, 100000)));
int collatz_steps(long n) {
    int steps = 0;
    while (n != 1) {
        n = n % 2 == 0 ? n / 2 : 3 * n + 1;
        steps++;
    }
    return steps;
}

//// I(power_mod(ru(), ru(), ri(1, 1000000007)));
uint32_t power_mod(uint32_t base, uint32_t exponent, uint32_t modulus) {
    uint64_t result = 1, b = base % modulus;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1) result = result * b % modulus;
        b = b * b % modulus;
    }
    return result;
}

//// I(count_bits(ru()));
int count_bits(uint64_t x) {
    int count = 0;
    for (; x; x &= x - 1) count++;
    return count;
}

//// I(rotate_left(ru(), ri(0, 40)));
uint32_t rotate_left(uint32_t x, unsigned by) {
    by &= 31;
    return (x << by) | (x >> (-by & 31));
}

//// I(swap_bytes(ru()));
uint32_t swap_bytes(uint32_t x) {
    return x >> 24 | (x >> 8 & 0xff00) | (x << 8 & 0xff0000) | x << 24;
}

//// I(next_power_of_two(ru()));
unsigned next_power_of_two(unsigned x) {
    x--;
    for (int shift = 1; shift < 32; shift *= 2) x |= x >> shift;
    return x + 1;
}

//// I(is_leap_year(ri(-8, 100) * (ri(0, 1) ? 25 : 1)));
int is_leap_year(int year) {
    return (year % 4 == 0 && year % 100 != 0) || year % 400 == 0;
}

//// I(days_in_month(ri(-1, 14), ri(0, 1)));
int days_in_month(int month, bool leap) {
    switch (month) {
    case 2: return leap ? 29 : 28;
    case 4: case 6: case 9: case 11: return 30;
    case 1: case 3: case 5: case 7: case 8: case 10: case 12: return 31;
    default: return -1;
    }
}

//// I(day_of_week(ri(1600, 2400), ri(1, 12), ri(1, 28)));
int day_of_week(int year, int month, int day) {
    static const int offsets[] = {0, 3, 2, 5, 0, 3, 5, 1, 4, 6, 2, 4};
    if (month < 3) year--;
    return (year + year / 4 - year / 100 + year / 400 + offsets[month - 1] + day) % 7;
}

//// I(clamp(ri(-20, 20), ri(-9, 0), ri(0, 9)));
int clamp(int x, int lo, int hi) {
    return x < lo ? lo : x > hi ? hi : x;
}

//// I(floor_divide(ri(-99, 99), ri(1, 9) * (ri(0, 1) ? 1 : -1)));
long floor_divide(long a, long b) {
    long q = a / b;
    return a % b != 0 && (a < 0) != (b < 0) ? q - 1 : q;
}

//// I(integer_root(ru()));
uint32_t integer_root(uint64_t n) {
    uint64_t lo = 0, hi = 0xffffffff;
    while (lo < hi) {
        uint64_t mid = (lo + hi + 1) / 2;
        if (mid * mid <= n) lo = mid;
        else hi = mid - 1;
    }
    return lo;
}

//// I(binomial(ri(0, 40), ri(-1, 42)));
long binomial(int n, int k) {
    if (k < 0 || k > n) return 0;
    if (k > n - k) k = n - k;
    long result = 1;
    for (int i = 1; i <= k; i++) result = result * (n - k + i) / i;
    return result;
}

//// I(add_saturated(ru(), ru()));
int16_t add_saturated(int16_t a, int16_t b) {
    int sum = a + b;
    if (sum > INT16_MAX) return INT16_MAX;
    if (sum < INT16_MIN) return INT16_MIN;
    return sum;
}

//// I(blend(ru(), ru(), ru()));
uint8_t blend(uint8_t a, uint8_t b, uint8_t alpha) {
    return (a * alpha + b * (255 - alpha) + 127) / 255;
}

//// I(mix64(ru()));
uint64_t mix64(uint64_t x) {
    x = (x ^ (x >> 31)) * 0x7fb5d329728ea185;
    x = (x ^ (x >> 27)) * 0x81dadef4bc2dd44d;
    return x ^ (x >> 33);
}

//// I(zigzag(ru()));
uint32_t zigzag(int32_t x) {
    return ((uint32_t)x << 1) ^ (uint32_t)(x >> 31);
}

//// I(largest_factor(ri(2, 100000)));
int largest_factor(int n) {
    for (int i = 2; i * i <= n; i++)
        while (n % i == 0 && n > i) n /= i;
    return n;
}

//// I(ackermann(ri(0, 2), ri(0, 5)));
int ackermann(int m, int n) {
    if (m == 0) return n + 1;
    if (n == 0) return ackermann(m - 1, 1);
    return ackermann(m - 1, ackermann(m, n - 1));
}

//// I(tribonacci(ri(0, 30)));
int tribonacci(int n) {
    int values[40] = {0, 0, 1};
    for (int i = 3; i <= n; i++) values[i] = values[i - 1] + values[i - 2] + values[i - 3];
    return values[n];
}

//// I(calculate("+-*/%&|^<?"[ri(0, 9)], ri(-99, 99), ri(-5, 5)));
int calculate(char op, int a, int b) {
    switch (op) {
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    case '/': return b ? a / b : 0;
    case '%': return b ? a % b : 0;
    case '&': return a & b;
    case '|': return a | b;
    case '^': return a ^ b;
    default: return -1;
    }
}

//// int *t = ints(3, 0, 0); split_time(ri(-9999, 999999), t, t + 1, t + 2);
void split_time(int seconds, int *h, int *m, int *s) {
    *h = seconds / 3600;
    *m = seconds % 3600 / 60;
    *s = seconds % 60;
}

//// I(triangle_kind(ri(0, 5), ri(0, 5), ri(0, 5)));
int triangle_kind(int a, int b, int c) {
    if (a + b <= c || a + c <= b || b + c <= a) return 0;
    if (a == b && b == c) return 3;
    return a == b || b == c || a == c ? 2 : 1;
}

//// I(overlap(ri(0, 9), ri(0, 9), ri(0, 9), ri(0, 9), ri(0, 9), ri(0, 9), ri(0, 9), ri(0, 9)));
bool overlap(int x1, int y1, int w1, int h1, int x2, int y2, int w2, int h2) {
    return x1 < x2 + w2 && x2 < x1 + w1 && y1 < y2 + h2 && y2 < y1 + h1;
}

//// I(count_sevens(ri(0, 900)));
int count_sevens(int limit) {
    int count = 0;
    for (int i = 0; i < limit; i++)
        if (i % 11 == 0 || i % 13 == 0)
            for (int q = i; q > 0; q /= 10) count += q % 10 == 7;
    return count;
}

//// I(sum_of_squares(ri(-3, 300)));
int sum_of_squares(int n) {
    int sum = 0;
    for (int i = 1; i <= n; i++) sum += i * i;
    return sum;
}

//// I(reverse_bits(ru()));
uint16_t reverse_bits(uint16_t x) {
    uint16_t result = 0;
    for (int i = 0; i < 16; i++) result |= (x >> i & 1) << (15 - i);
    return result;
}

//// I(multiply_high(ru(), ru()));
uint64_t multiply_high(uint64_t a, uint64_t b) {
    return (unsigned __int128)a * b >> 64;
}

//// I(bit_length(ru()));
int bit_length(unsigned x) {
    return x ? 32 - __builtin_clz(x) : 0;
}
