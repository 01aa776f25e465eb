#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
//// functions
size_t length_of(const char *s) { size_t count = 0; while (s[count]) count++; return count; }

int compare_text(const char *a, const char *b) { while (*a && *a == *b) { a++; b++; } return (unsigned char)*a - (unsigned char)*b; }

void reverse_text(char *s) { int j = (int)strlen(s) - 1; for (int i = 0; i < j; i++, j--) { char t = s[i]; s[i] = s[j]; s[j] = t; } }

bool is_palindrome(const char *s) { size_t n = strlen(s); for (size_t i = 0; i < n / 2; i++) { if (s[i] != s[n - 1 - i]) return false; } return true; }

void to_upper(char *s) { for (; *s; s++) *s = toupper((unsigned char)*s); }

int count_words(const char *s) { int words = 0; bool inside = false; for (; *s; s++) { if (isspace((unsigned char)*s)) inside = false; else if (!inside) { inside = true; words++; } } return words; }

int count_vowels(const char *s) { int count = 0; for (; *s; s++) { if (strchr("aeiou", *s)) count++; } return count; }

int count_char(const char *s, char c) { int count = 0; while (*s) { if (*s++ == c) count++; } return count; }

bool starts_with(const char *s, const char *prefix) { return strncmp(s, prefix, strlen(prefix)) == 0; }

bool ends_with(const char *s, const char *suffix) { size_t a = strlen(s), b = strlen(suffix); return a >= b && memcmp(s + a - b, suffix, b) == 0; }

const char *skip_blanks(const char *s) { while (*s == ' ' || *s == '\t') s++; return s; }

void trim_end(char *s) { size_t n = strlen(s); while (n > 0 && s[n - 1] == ' ') n--; s[n] = 0; }

const char *base_name(const char *path) { const char *slash = strrchr(path, '/'); return slash ? slash + 1 : path; }

int find_text(const char *s, const char *wanted) { const char *at = strstr(s, wanted); return at ? (int)(at - s) : -1; }

unsigned parse_decimal(const char *s) { bool negative = *s == '-'; unsigned value = 0; if (negative || *s == '+') s++; while (*s >= '0' && *s <= '9') value = value * 10 + (*s++ - '0'); return negative ? -value : value; }

long parse_or(const char *s, long fallback) { char *end; long value = strtol(s, &end, 10); return end == s || *end ? fallback : value; }

int format_decimal(char *out, unsigned value) { char digits[12]; int n = 0; do { digits[n++] = '0' + value % 10; value /= 10; } while (value); for (int i = 0; i < n; i++) out[i] = digits[n - 1 - i]; out[n] = 0; return n; }

int format_time(char *out, unsigned seconds) { return snprintf(out, 32, "%u:%02u:%02u", seconds / 3600, seconds / 60 % 60, seconds % 60); }

void to_hex(char *out, const unsigned char *data, int n) { for (int i = 0; i < n; i++) { *out++ = "0123456789abcdef"[data[i] >> 4]; *out++ = "0123456789abcdef"[data[i] & 15]; } *out = 0; }

void rotate_letters(char *s) { for (; *s; s++) { if (*s >= 'a' && *s <= 'z') *s = 'a' + (*s - 'a' + 13) % 26; } }

void squeeze(char *s) { char *out = s; for (; *s; s++) { if (s[0] != s[1]) *out++ = *s; } *out = 0; }

int remove_char(char *s, int c) { int kept = 0; for (int i = 0; s[i]; i++) { if (s[i] != c) s[kept++] = s[i]; } s[kept] = 0; return kept; }

bool is_balanced(const char *s) { int depth = 0; for (; *s; s++) { if (*s == '(') depth++; else if (*s == ')' && --depth < 0) return false; } return depth == 0; }

bool is_identifier(const char *s) { if (!isalpha((unsigned char)*s) && *s != '_') return false; while (*++s) { if (!isalnum((unsigned char)*s) && *s != '_') return false; } return true; }

bool is_anagram(const char *a, const char *b) { int seen[256] = {0}; while (*a) seen[(unsigned char)*a++]++; while (*b) seen[(unsigned char)*b++]--; for (int i = 0; i < 256; i++) { if (seen[i]) return false; } return true; }

unsigned long hash_text(const char *s) { unsigned long hash = 5381; while (*s) hash = hash * 33 + (unsigned char)*s++; return hash; }

uint32_t checksum(const unsigned char *data, size_t n) { uint32_t a = 1, b = 0; for (size_t i = 0; i < n; i++) { a = (a + data[i]) % 65521; b = (b + a) % 65521; } return b << 16 | a; }

size_t copy_bounded(char *out, const char *s, size_t n) { size_t length = strlen(s); if (n > 0) { size_t kept = length < n ? length : n - 1; memcpy(out, s, kept); out[kept] = 0; } return length; }

int keyword(const char *s) { if (strcmp(s, "if") == 0) return 1; if (strcmp(s, "else") == 0) return 2; if (strcmp(s, "while") == 0) return 3; return 0; }

bool matches(const char *pattern, const char *s) { if (*pattern == 0) return *s == 0; if (*pattern == '*') return matches(pattern + 1, s) || (*s && matches(pattern, s + 1)); return *s && (*pattern == '?' || *pattern == *s) && matches(pattern + 1, s + 1); }

int encode_utf8(char *out, uint32_t code) {
    if (code < 0x80) { out[0] = code; return 1; }
    if (code < 0x800) { out[0] = 0xc0 | code >> 6; out[1] = 0x80 | (code & 63); return 2; }
    if (code > 0xffff) return 0;
    out[0] = 0xe0 | code >> 12; out[1] = 0x80 | (code >> 6 & 63); out[2] = 0x80 | (code & 63);
    return 3;
}

uint32_t read_varint(const unsigned char *data, int n) { uint32_t value = 0; for (int i = 0; i < n && i < 5; i++) { value |= (uint32_t)(data[i] & 127) << (7 * i); if (!(data[i] & 128)) break; } return value; }

int longest_run(const char *s) { int best = 0, run = 0; for (int i = 0; s[i]; i++) { run = i > 0 && s[i] == s[i - 1] ? run + 1 : 1; if (run > best) best = run; } return best; }

char *duplicate(const char *s) { size_t size = strlen(s) + 1; char *copy = malloc(size); if (copy) memcpy(copy, s, size); return copy; }

char *join(const char *a, const char *b) { char *both = malloc(strlen(a) + strlen(b) + 2); if (!both) return NULL; strcpy(both, a); strcat(both, "/"); strcat(both, b); return both; }

char *repeat(char c, int n) { if (n < 0) return NULL; char *text = calloc(n + 1, 1); if (text) memset(text, c, n); return text; }

int edit_distance(const char *a, const char *b) {
    int m = strlen(b), *row = malloc((m + 1) * sizeof(int));
    if (!row) return -1;
    for (int j = 0; j <= m; j++) row[j] = j;
    for (; *a; a++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= m; j++) { int best = diagonal + (*a != b[j - 1]); diagonal = row[j]; if (row[j] + 1 < best) best = row[j] + 1; if (row[j - 1] + 1 < best) best = row[j - 1] + 1; row[j] = best; }
    }
    int distance = row[m];
    free(row);
    return distance;
}
