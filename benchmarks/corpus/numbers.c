#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
//// functions
long sum_all(const int *values, int n) { long sum = 0; for (int i = 0; i < n; i++) sum += values[i]; return sum; }

int index_of_least(const int *values, int n) { int best = n > 0 ? 0 : -1; for (int i = 1; i < n; i++) { if (values[i] < values[best]) best = i; } return best; }

int search_sorted(const int *values, int n, int wanted) { int low = 0, high = n; while (low < high) { int middle = low + (high - low) / 2; if (values[middle] < wanted) low = middle + 1; else high = middle; } return low; }

bool is_sorted(const int *values, size_t n) { for (size_t i = 1; i < n; i++) { if (values[i - 1] > values[i]) return false; } return true; }

void insertion_sort(int *values, int n) { for (int i = 1; i < n; i++) { int held = values[i], j = i; while (j > 0 && values[j - 1] > held) { values[j] = values[j - 1]; j--; } values[j] = held; } }

void quick_sort(int *values, int n) { if (n < 2) return; int split = 0; for (int i = 0; i < n; i++) { if (values[i] <= values[n - 1]) { int t = values[i]; values[i] = values[split]; values[split++] = t; } } quick_sort(values, split - 1); quick_sort(values + split, n - split); }

static int descending(const void *a, const void *b) { int x = *(const int *)a, y = *(const int *)b; return (x < y) - (x > y); }
void sort_down(int *values, size_t n) { qsort(values, n, sizeof(int), descending); }

void reverse_all(int *values, int n) { for (int i = 0; i < n / 2; i++) { int t = values[i]; values[i] = values[n - 1 - i]; values[n - 1 - i] = t; } }

int unique(int *values, int n) { int kept = 0; for (int i = 0; i < n; i++) { if (kept == 0 || values[kept - 1] != values[i]) values[kept++] = values[i]; } return kept; }

void running_total(int *values, int n) { for (int i = 1; i < n; i++) values[i] = (unsigned)values[i] + values[i - 1]; }

long best_stretch(const int *values, int n) { long best = 0, current = 0; for (int i = 0; i < n; i++) { current += values[i]; if (current < 0) current = 0; if (current > best) best = current; } return best; }

void extremes(const int *values, int n, int *low, int *high) { *low = *high = values[0]; for (int i = 1; i < n; i++) { if (values[i] < *low) *low = values[i]; if (values[i] > *high) *high = values[i]; } }

void histogram(int *bins, const unsigned char *data, int n) { memset(bins, 0, 8 * sizeof(int)); for (int i = 0; i < n; i++) bins[data[i] >> 5]++; }

int remove_at(int *values, int n, int at) { if (at < 0 || at >= n) return n; memmove(values + at, values + at + 1, (n - at - 1) * sizeof(int)); return n - 1; }

void sift_down(int *heap, int n) { for (int at = 0, child; (child = 2 * at + 1) < n; at = child) { if (child + 1 < n && heap[child + 1] > heap[child]) child++; if (heap[at] >= heap[child]) break; int t = heap[at]; heap[at] = heap[child]; heap[child] = t; } }

int count_pairs(const int *values, int n, int total) { int count = 0; for (int i = 0; i < n; i++) { for (int j = i + 1; j < n; j++) count += (long)values[i] + values[j] == total; } return count; }

void transpose4(int *matrix) { for (int i = 0; i < 4; i++) { for (int j = 0; j < i; j++) { int t = matrix[4 * i + j]; matrix[4 * i + j] = matrix[4 * j + i]; matrix[4 * j + i] = t; } } }

int median_of(const int *values, int n) { if (n <= 0) return 0; for (int i = 0; i < n; i++) { int below = 0, same = 0; for (int j = 0; j < n; j++) { below += values[j] < values[i]; same += values[j] == values[i]; } if (below <= n / 2 && n / 2 < below + same) return values[i]; } return -1; }

float lerp(float a, float b, float t) { return a + (b - a) * t; }

double fahrenheit(double celsius) { return celsius * 9.0 / 5.0 + 32.0; }

float smooth_step(float x) { if (x <= 0.0f) return 0.0f; if (x >= 1.0f) return 1.0f; return x * x * (3.0f - 2.0f * x); }

double distance(double x, double y) { return sqrt(x * x + y * y); }

bool nearly_equal(double a, double b) { return fabs(a - b) <= 0.001 * fmax(fabs(a), fabs(b)); }

int classify(double x) { if (isnan(x)) return 0; if (isinf(x)) return 1; return x < 0 ? 2 : 3; }

double sigmoid(double x) { return 1.0 / (1.0 + exp(-x)); }

double wrap_angle(double degrees) { double wrapped = fmod(degrees, 360.0); return wrapped < 0 ? wrapped + 360.0 : wrapped; }

void polar(double radius, double angle, double *out) { out[0] = radius * cos(angle); out[1] = radius * sin(angle); }

int to_byte(float level) { if (!(level > 0.0f)) return 0; if (level > 1.0f) return 255; return (int)(level * 255.0f + 0.5f); }

double compound(double amount, double rate, int n) { for (int i = 0; i < n; i++) amount += amount * rate; return amount; }

double raise_to(double x, unsigned n) { if (n == 0) return 1.0; double half = raise_to(x, n / 2); return n % 2 ? half * half * x : half * half; }

int solve_quadratic(double a, double b, double c, double *roots) { double d = b * b - 4 * a * c; if (a == 0 || d < 0) return 0; roots[0] = (-b + sqrt(d)) / (2 * a); roots[1] = (-b - sqrt(d)) / (2 * a); return d > 0 ? 2 : 1; }

double mean(const double *values, int n) { double sum = 0; if (n <= 0) return 0; for (int i = 0; i < n; i++) sum += values[i]; return sum / n; }

float dot(const float *a, const float *b, int n) { float sum = 0; for (int i = 0; i < n; i++) sum += a[i] * b[i]; return sum; }

double polynomial(const double *terms, int n, double x) { double value = 0; while (n > 0) value = value * x + terms[--n]; return value; }

void scale_all(float *values, int n, float factor) { for (int i = 0; i < n; i++) values[i] *= factor; }

double decibels(double power, int reference) { return reference > 0 ? 10.0 * log10(power / reference) : -1.0; }
