#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

//// capitalise(WORDS);
void capitalise(char *s) {
    bool start = true;
    for (; *s; s++) {
        if (start && *s >= 'a' && *s <= 'z') *s -= 32;
        start = *s == ' ';
    }
}

//// I(is_pangram(text("abcdefghijklmNOPQRSTUVWXYZ ", 200)));
bool is_pangram(const char *s) {
    uint32_t seen = 0;
    for (; *s; s++)
        if (isalpha((unsigned char)*s)) seen |= 1u << (tolower((unsigned char)*s) - 'a');
    return seen == (1u << 26) - 1;
}

//// I(common_prefix(text("ab", 6), text("ab", 6)));
size_t common_prefix(const char *a, const char *b) {
    size_t n = 0;
    while (a[n] && a[n] == b[n]) n++;
    return n;
}

//// I(bounded_copy(room(20), WORDS, ri(0, 20)));
size_t bounded_copy(char *out, const char *s, size_t room) {
    size_t length = strlen(s);
    if (room) {
        size_t n = length < room ? length : room - 1;
        memcpy(out, s, n);
        out[n] = '\0';
    }
    return length;
}

//// I(compare_folded(text("aAbB", 4), text("aAbB", 4)));
int compare_folded(const char *a, const char *b) {
    for (;; a++, b++) {
        int d = tolower((unsigned char)*a) - tolower((unsigned char)*b);
        if (d || !*a) return d;
    }
}

//// squeeze_spaces(text("a   b", 20));
void squeeze_spaces(char *s) {
    char *out = s;
    for (const char *in = s; *in; in++)
        if (*in != ' ' || (out > s && out[-1] != ' ')) *out++ = *in;
    *out = '\0';
}

//// I(longest_unique(text("abcde\xe9", 20)));
int longest_unique(const char *s) {
    int last[256], start = 0, best = 0;
    memset(last, -1, sizeof last);
    for (int i = 0; s[i]; i++) {
        unsigned char c = s[i];
        if (last[c] >= start) start = last[c] + 1;
        last[c] = i;
        if (i - start + 1 > best) best = i - start + 1;
    }
    return best;
}

//// S(add_binary(text("01", 10), text("01", 10)));
char *add_binary(const char *a, const char *b) {
    int i = strlen(a), j = strlen(b), n = (i > j ? i : j) + 1, carry = 0;
    char *sum = malloc(n + 1);
    sum[n] = '\0';
    while (n--) {
        if (i) carry += a[--i] - '0';
        if (j) carry += b[--j] - '0';
        sum[n] = '0' + carry % 2;
        carry /= 2;
    }
    return sum;
}

//// char *s = room(24); sprintf(s, "%ld.%ld.%ld%s%ld", ri(0, 270), ri(0, 255), ri(0, 255), ri(0, 9) ? "." : "x", ri(0, 270)); I(parse_address(s, room(4)));
int parse_address(const char *s, uint32_t *out) {
    uint32_t address = 0;
    for (int part = 0; part < 4; part++) {
        if (!isdigit((unsigned char)*s)) return -1;
        unsigned value = 0;
        while (isdigit((unsigned char)*s)) value = value * 10 + *s++ - '0';
        if (value > 255 || *s++ != (part < 3 ? '.' : '\0')) return -1;
        address = address << 8 | value;
    }
    *out = address;
    return 0;
}

//// int n = ri(0, 14); I(to_base64(bytes(n, 0, 255), n, room(24)));
size_t to_base64(const unsigned char *data, size_t n, char *out) {
    const char *digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = 0;
    for (size_t i = 0; i < n; i += 3) {
        unsigned group = data[i] << 16;
        if (i + 1 < n) group |= data[i + 1] << 8;
        if (i + 2 < n) group |= data[i + 2];
        for (size_t k = 0; k < 4; k++) out[size++] = i + k <= n ? digits[group >> (18 - 6 * k) & 63] : '=';
    }
    return size;
}

//// escape_markup(text("a<>&\" ", 10), room(64));
void escape_markup(const char *s, char *out) {
    for (; *s; s++) {
        switch (*s) {
        case '<': strcpy(out, "&lt;"); out += 4; break;
        case '>': strcpy(out, "&gt;"); out += 4; break;
        case '&': strcpy(out, "&amp;"); out += 5; break;
        case '"': strcpy(out, "&quot;"); out += 6; break;
        default: *out++ = *s;
        }
    }
    *out = '\0';
}

//// I(evaluate_postfix(text("12345+-*", 9)));
int evaluate_postfix(const char *s) {
    int stack[16], top = 0;
    for (; *s; s++) {
        if (isdigit((unsigned char)*s)) {
            if (top == 16) return -1;
            stack[top++] = *s - '0';
            continue;
        }
        if (top < 2) return -2;
        int b = stack[--top], a = stack[top - 1];
        stack[top - 1] = *s == '+' ? a + b : *s == '-' ? a - b : a * b;
    }
    return top ? stack[top - 1] : 0;
}

//// D(parse_decimal(text("0123459.-", 7)));
double parse_decimal(const char *s) {
    double value = 0, scale = 1;
    bool negative = *s == '-';
    for (s += negative; *s >= '0' && *s <= '9'; s++) value = value * 10 + (*s - '0');
    if (*s == '.')
        for (s++; *s >= '0' && *s <= '9'; s++) value += (*s - '0') * (scale /= 10);
    return negative ? -value : value;
}

//// I(compare_versions(text("0012.", 7), text("0012.", 7)));
int compare_versions(const char *a, const char *b) {
    while (*a || *b) {
        int x = atoi(a), y = atoi(b);
        if (x != y) return x < y ? -1 : 1;
        a += strcspn(a, ".");
        b += strcspn(b, ".");
        a += *a == '.';
        b += *b == '.';
    }
    return 0;
}

//// S(ordinal(ri(0, 130), room(16)));
char *ordinal(int n, char *out) {
    const char *suffix = "th";
    if (n % 100 / 10 != 1) suffix = n % 10 == 1 ? "st" : n % 10 == 2 ? "nd" : n % 10 == 3 ? "rd" : "th";
    sprintf(out, "%d%s", n, suffix);
    return out;
}

//// I(count_code_points(text("a\xc3\xa9\xe2\x82", 40)));
size_t count_code_points(const char *s) {
    size_t count = 0;
    for (; *s; s++) count += (*s & 0xc0) != 0x80;
    return count;
}

//// I(scrabble_score(WORDS));
int scrabble_score(const char *word) {
    static const char points[26] = {1, 3, 3, 2, 1, 4, 2, 4, 1, 8, 5, 1, 3, 1, 1, 3, 10, 1, 1, 1, 1, 4, 4, 8, 4, 10};
    int score = 0;
    for (; *word; word++) {
        int c = toupper((unsigned char)*word);
        if (c >= 'A' && c <= 'Z') score += points[c - 'A'];
    }
    return score;
}

//// vigenere(WORDS, ri(0, 1) ? "lemon" : "z");
void vigenere(char *s, const char *key) {
    size_t period = strlen(key), used = 0;
    for (; *s; s++)
        if (islower((unsigned char)*s)) *s = 'a' + (*s - 'a' + key[used++ % period] - 'a') % 26;
}

//// char *parts[6], *s = text("ab,", 12); int n = split(s, ',', parts, ri(1, 6)); EACH(S, parts, n);
int split(char *s, char separator, char **parts, int most) {
    int n = 0;
    parts[n++] = s;
    while (n < most && (s = strchr(s, separator))) {
        *s++ = '\0';
        parts[n++] = s;
    }
    return n;
}

//// S(repeat(text("ab", 5), ri(-1, 6)));
char *repeat(const char *s, int times) {
    if (times < 0) return NULL;
    size_t n = strlen(s);
    char *out = malloc(n * times + 1);
    for (int i = 0; i < times; i++) memcpy(out + i * n, s, n);
    out[n * times] = '\0';
    return out;
}

//// I(is_rotation(text("ab", 4), text("ab", 4)));
bool is_rotation(const char *a, const char *b) {
    char doubled[128];
    if (strlen(a) != strlen(b) || strlen(a) > 63) return false;
    snprintf(doubled, sizeof doubled, "%s%s", a, a);
    return strstr(doubled, b) != NULL;
}

//// I(longest_shared(text("abc", 12), text("abc", 12)));
int longest_shared(const char *a, const char *b) {
    int table[16][16] = {{0}}, n = strlen(a), m = strlen(b);
    for (int i = 1; i <= n; i++)
        for (int j = 1; j <= m; j++) {
            if (a[i - 1] == b[j - 1]) table[i][j] = table[i - 1][j - 1] + 1;
            else table[i][j] = table[i - 1][j] > table[i][j - 1] ? table[i - 1][j] : table[i][j - 1];
        }
    return table[n][m];
}

//// static const char *const w[] = {"true", "yes", "false", "no", "nope", ""}; I(parse_flag(w[ri(0, 5)]));
int parse_flag(const char *s) {
    if (!strcmp(s, "true") || !strcmp(s, "yes")) return 1;
    return !strcmp(s, "false") || !strcmp(s, "no") ? 0 : -1;
}
