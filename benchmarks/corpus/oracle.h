/* What the native tests are made of: any_T() draws an input, and show_T() hashes an output. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#ifdef __cplusplus
extern "C" {
#endif
extern int drawn_length;
uint64_t below(uint64_t bound);
long any_long(void);
int any_int(void);
double any_double(void);
char *any_char_p(void);
void show_long(long value);
void show_int(int value);
void show_double(double value);
void show_float(float value);
void show_bytes(const void *data, size_t size);
void show_char_p(const char *text);
#ifdef __cplusplus
}
#endif
#define ELEMENTS 96
#define ARRAY_OF(T, name, draw, show) \
    static inline T *any_##name##_p(void) { T *a = (T *)malloc(ELEMENTS * sizeof(T)); for (int i = 0; i < ELEMENTS; i++) a[i] = draw(); return a; } \
    static inline void show_##name##_p(const T *a) { for (int i = 0; i < ELEMENTS; i++) show(a[i]); }
static inline float any_float(void) { return (float)any_double(); }
ARRAY_OF(int, int, any_int, show_int)
ARRAY_OF(float, float, any_float, show_float)
ARRAY_OF(double, double, any_double, show_double)
ARRAY_OF(unsigned char, unsigned_char, any_int, show_int)
