#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
enum colour { RED, GREEN, BLUE = 5, BLACK = 9 };
unsigned gcd(unsigned a, unsigned b);
//// functions
int clamp(int x, int low, int high) { if (x < low) return low; if (x > high) return high; return x; }

int sign_of(long x) { return (x > 0) - (x < 0); }

unsigned gcd(unsigned a, unsigned b) { while (b != 0) { unsigned t = a % b; a = b; b = t; } return a; }

uint64_t lcm(unsigned a, unsigned b) { if (a == 0 || b == 0) return 0; return (uint64_t)(a / gcd(a, b)) * b; }

int count_bits(uint32_t x) { int count = 0; while (x) { x &= x - 1; count++; } return count; }

uint32_t reverse_bits(uint32_t x) { uint32_t r = 0; for (int i = 0; i < 32; i++) { r = (r << 1) | (x & 1); x >>= 1; } return r; }

uint32_t rotate_left(uint32_t x, unsigned k) { k &= 31; return (x << k) | (x >> ((32 - k) & 31)); }

bool is_power_of_two(unsigned long x) { return x != 0 && (x & (x - 1)) == 0; }

uint32_t next_power(uint32_t x) { x--; x |= x >> 1; x |= x >> 2; x |= x >> 4; x |= x >> 8; x |= x >> 16; return x + 1; }

int floor_log2(uint64_t x) { int log = -1; while (x > 0) { x >>= 1; log++; } return log; }

bool is_leap(int year) { return (year % 4 == 0 && year % 100 != 0) || year % 400 == 0; }

int days_in_month(int month, bool leap) {
    switch (month) {
    case 2: return leap ? 29 : 28;
    case 4: case 6: case 9: case 11: return 30;
    default: return month >= 1 && month <= 12 ? 31 : 0;
    }
}

int weekday(unsigned short year, unsigned char month, unsigned char day) {
    static const int shift[] = {0, 3, 2, 5, 0, 3, 5, 1, 4, 6, 2, 4};
    if (month < 1 || month > 12) return -1;
    int y = year - (month < 3);
    return (y + y / 4 - y / 100 + y / 400 + shift[month - 1] + day) % 7;
}

int digit_sum(long x) { int sum = 0; while (x != 0) { sum += abs((int)(x % 10)); x /= 10; } return sum; }

bool is_prime(unsigned short x) { if (x < 2) return false; for (int d = 2; d * d <= x; d++) { if (x % d == 0) return false; } return true; }

uint32_t power_mod(uint32_t base, uint32_t exponent, uint32_t modulus) {
    if (modulus == 0) return 0;
    uint64_t result = 1 % modulus, b = base;
    for (; exponent > 0; exponent >>= 1) { if (exponent & 1) result = result * b % modulus; b = b * b % modulus; }
    return result;
}

uint32_t integer_root(uint32_t x) {
    uint32_t low = 0, high = 65536;
    while (high - low > 1) { uint32_t middle = (low + high) / 2; if (middle * middle <= x) low = middle; else high = middle; }
    return low;
}

int collatz_steps(unsigned short start) { uint64_t x = start; int steps = 0; while (x > 1) { x = x % 2 ? 3 * x + 1 : x / 2; steps++; } return steps; }

uint64_t factorial(unsigned char n) { return n < 2 ? 1 : n * factorial(n - 1); }

int fibonacci(int n) { if (n < 2) return n; return fibonacci(n - 1) + fibonacci(n - 2); }

unsigned choose(unsigned n, unsigned k) { if (k > n) return 0; if (k == 0 || k == n) return 1; return choose(n - 1, k - 1) + choose(n - 1, k); }

int count_digits(unsigned long x) { return x < 10 ? 1 : 1 + count_digits(x / 10); }

int saturating_add(int a, int b) { long long sum = (long long)a + b; if (sum > INT32_MAX) return INT32_MAX; if (sum < INT32_MIN) return INT32_MIN; return sum; }

int floor_divide(int a, int b) { int q = a / b; if (a % b != 0 && (a < 0) != (b < 0)) q--; return q; }

int average(int a, int b) { return (a + b) / 2; }

uint64_t mix64(uint64_t x) { x ^= x >> 29; x *= 0x9e3779b97f4a7c15u; x ^= x >> 32; return x + 17; }

uint16_t swap_bytes(uint16_t x) { return (x << 8) | (x >> 8); }

uint32_t zigzag(int32_t x) { return ((uint32_t)x << 1) ^ (uint32_t)(x >> 31); }

uint16_t pack_colour(uint8_t r, uint8_t g, uint8_t b) { return ((r >> 3) << 11) | ((g >> 2) << 5) | (b >> 3); }

int hex_value(char c) { if (c >= '0' && c <= '9') return c - '0'; if (c >= 'a' && c <= 'f') return c - 'a' + 10; if (c >= 'A' && c <= 'F') return c - 'A' + 10; return -1; }

char grade(int score) { if (score >= 90) return 'A'; if (score >= 75) return 'B'; if (score >= 50) return 'C'; return 'F'; }

long calculate(int operation, int a, int b) {
    switch (operation) {
    case 0: return (long)a + b;
    case 1: return (long)a - b;
    case 2: return (long)a * b;
    case 3: return b ? (long)a / b : 0;
    case 4: return a & b;
    case 5: return a ^ b;
    case 7: return a < b ? a : b;
    default: return -1;
    }
}

const char *status_text(int code) {
    switch (code) { case 200: return "fine"; case 301: return "moved"; case 404: return "missing"; case 500: return "broken"; }
    return code < 0 ? NULL : "other";
}

int brightness(enum colour colour) { switch (colour) { case RED: return 76; case GREEN: return 150; case BLUE: return 29; case BLACK: return 0; } return 255; }

int file_kind(uint32_t magic, int version) { if (magic == 0x464c457f) return version > 1 ? 2 : 1; if ((magic & 0xffff) == 0x5a4d) return 3; return 0; }

long weigh(int a, int b, int c, int d, int e, int f, int g, int h) { return a + 2L * b + 3L * c + 5L * d + 7L * e + 11L * f + 13L * g - h; }

unsigned long align_up(unsigned long x, unsigned shift) { unsigned long mask = (1UL << (shift % 16)) - 1; return (x + mask) & ~mask; }

bool overlaps(int start, int end, int other_start, int other_end) { return start < other_end && other_start < end; }

unsigned triangle(unsigned n) { unsigned sum = 0; for (unsigned i = 0; i < n; i++) sum += i; return sum; }

uint8_t crc8_step(uint8_t crc, uint8_t byte) { crc ^= byte; for (int i = 0; i < 8; i++) crc = crc & 0x80 ? (crc << 1) ^ 0x07 : crc << 1; return crc; }
