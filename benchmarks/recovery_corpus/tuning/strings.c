#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

//// I(text_length(WORDS));
size_t text_length(const char *s) {
    const char *p = s;
    while (*p) p++;
    return p - s;
}

//// I(compare_text(text("ab\xe9", 3), text("ab\xe9", 3)));
int compare_text(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return (unsigned char)*a - (unsigned char)*b;
}

//// reverse_text(WORDS);
void reverse_text(char *s) {
    for (int i = 0, j = strlen(s) - 1; i < j; i++, j--) {
        char c = s[i];
        s[i] = s[j];
        s[j] = c;
    }
}

//// I(is_palindrome(text("aAb ,", 6)));
bool is_palindrome(const char *s) {
    int i = 0, j = strlen(s) - 1;
    while (i < j) {
        if (!isalnum((unsigned char)s[i])) i++;
        else if (!isalnum((unsigned char)s[j])) j--;
        else if (tolower(s[i++]) != tolower(s[j--])) return false;
    }
    return true;
}

//// I(count_vowels(WORDS));
int count_vowels(const char *s) {
    int count = 0;
    for (; *s; s++)
        if (strchr("aeiouAEIOU", *s)) count++;
    return count;
}

//// I(count_words(WORDS));
int count_words(const char *s) {
    int words = 0;
    bool inside = false;
    for (; *s; s++) {
        bool letter = !isspace((unsigned char)*s);
        if (letter && !inside) words++;
        inside = letter;
    }
    return words;
}

//// flip_case(WORDS);
void flip_case(char *s) {
    for (size_t i = 0; i < strlen(s); i++) {
        unsigned char c = s[i];
        s[i] = islower(c) ? toupper(c) : tolower(c);
    }
}

//// caesar(WORDS, ri(0, 25));
void caesar(char *s, int shift) {
    for (; *s; s++) {
        if (*s >= 'a' && *s <= 'z') *s = 'a' + (*s - 'a' + shift) % 26;
        else if (*s >= 'A' && *s <= 'Z') *s = 'A' + (*s - 'A' + shift) % 26;
    }
}

//// I(parse_integer(text(" -+01239x", 7)));
int parse_integer(const char *s) {
    int value = 0, sign = 1;
    while (*s == ' ') s++;
    if (*s == '-' || *s == '+') sign = *s++ == '-' ? -1 : 1;
    while (isdigit((unsigned char)*s)) value = value * 10 + (*s++ - '0');
    return sign * value;
}

//// I(parse_hex(text("09afAF3g", 6)));
long parse_hex(const char *s) {
    long value = 0;
    for (; *s; s++) {
        if (*s >= '0' && *s <= '9') value = value * 16 + *s - '0';
        else if (*s >= 'a' && *s <= 'f') value = value * 16 + *s - 'a' + 10;
        else if (*s >= 'A' && *s <= 'F') value = value * 16 + *s - 'A' + 10;
        else return -1;
    }
    return value;
}

//// to_base(ru(), ri(2, 16), room(40));
void to_base(unsigned value, int base, char *out) {
    char digits[33];
    int n = 0;
    do {
        digits[n++] = "0123456789abcdef"[value % base];
        value /= base;
    } while (value);
    while (n) *out++ = digits[--n];
    *out = '\0';
}

//// I(balanced(text("()[]", 6)));
bool balanced(const char *s) {
    char stack[64];
    int depth = 0;
    for (; *s; s++) {
        if (*s == '(' || *s == '[') {
            if (depth == 64) return false;
            stack[depth++] = *s;
        } else if (depth == 0 || stack[--depth] != (*s == ')' ? '(' : '[')) {
            return false;
        }
    }
    return depth == 0;
}

//// I(are_anagrams(text("ab\xe9", 3), text("ab\xe9", 3)));
bool are_anagrams(const char *a, const char *b) {
    int counts[256] = {0};
    while (*a) counts[(unsigned char)*a++]++;
    while (*b) counts[(unsigned char)*b++]--;
    for (int i = 0; i < 256; i++)
        if (counts[i]) return false;
    return true;
}

//// char *s = text("  \tab", 9); AT(trim(s), s);
char *trim(char *s) {
    while (isspace((unsigned char)*s)) s++;
    char *end = s + strlen(s);
    while (end > s && isspace((unsigned char)end[-1])) *--end = '\0';
    return s;
}

//// I(count_occurrences(text("ab", 20), text("ab", 3)));
int count_occurrences(const char *haystack, const char *needle) {
    int count = 0;
    if (!*needle) return 0;
    for (const char *p = haystack; (p = strstr(p, needle)); p++) count++;
    return count;
}

//// I(ends_with(text("ab", 6), text("ab", 3)));
bool ends_with(const char *s, const char *suffix) {
    size_t n = strlen(s), m = strlen(suffix);
    return n >= m && strcmp(s + n - m, suffix) == 0;
}

//// I(hash_text(WORDS));
unsigned long hash_text(const char *s) {
    unsigned long hash = 5381;
    while (*s) hash = hash * 33 + *s++;
    return hash;
}

//// S(run_length(text("aaab", 30)));
char *run_length(const char *s) {
    char *out = malloc(2 * strlen(s) + 1), *p = out;
    *p = '\0';
    while (*s) {
        int run = 1;
        while (s[run] == *s) run++;
        p += sprintf(p, "%c%d", *s, run);
        s += run;
    }
    return out;
}

//// I(from_roman(text("IVXLCDM?", 7)));
int from_roman(const char *s) {
    int total = 0, last = 0;
    for (int i = strlen(s) - 1; i >= 0; i--) {
        int value;
        switch (s[i]) {
        case 'I': value = 1; break;
        case 'V': value = 5; break;
        case 'X': value = 10; break;
        case 'L': value = 50; break;
        case 'C': value = 100; break;
        case 'D': value = 500; break;
        case 'M': value = 1000; break;
        default: return -1;
        }
        total += value < last ? -value : value;
        last = value;
    }
    return total;
}

//// to_roman(ri(0, 3999), room(32));
void to_roman(int n, char *out) {
    const char *symbols[] = {"M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"};
    int values[] = {1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1};
    out[0] = '\0';
    for (int i = 0; i < 13; i++)
        for (; n >= values[i]; n -= values[i]) strcat(out, symbols[i]);
}

//// S(weekday_name(ri(-1, 8)));
const char *weekday_name(int day) {
    static const char *const names[] = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
    return day >= 0 && day < 7 ? names[day] : NULL;
}

//// I(edit_distance(text("abc", 12), text("abc", 12)));
int edit_distance(const char *a, const char *b) {
    int m = strlen(b), row[64];
    for (int j = 0; j <= m; j++) row[j] = j;
    for (int i = 1; a[i - 1]; i++) {
        int diagonal = row[0];
        row[0] = i;
        for (int j = 1; j <= m; j++) {
            int best = diagonal + (a[i - 1] != b[j - 1]);
            if (row[j] + 1 < best) best = row[j] + 1;
            if (row[j - 1] + 1 < best) best = row[j - 1] + 1;
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[m];
}

//// I(wildcard(text("ab*?", 5), text("ab", 5)));
bool wildcard(const char *pattern, const char *s) {
    if (*pattern == '*') return wildcard(pattern + 1, s) || (*s && wildcard(pattern, s + 1));
    if (!*s) return !*pattern;
    return (*pattern == '?' || *pattern == *s) && wildcard(pattern + 1, s + 1);
}

//// I(luhn(text("0123456789", 12)));
bool luhn(const char *digits) {
    int n = strlen(digits), sum = 0;
    for (int i = 0; i < n; i++) {
        int d = digits[n - 1 - i] - '0';
        if (i % 2 == 1 && (d *= 2) > 9) d -= 9;
        sum += d;
    }
    return n > 1 && sum % 10 == 0;
}

//// I(remove_character(WORDS, "ae \xe9"[ri(0, 3)]));
int remove_character(char *s, char unwanted) {
    int kept = 0;
    for (int i = 0; s[i]; i++)
        if (s[i] != unwanted) s[kept++] = s[i];
    s[kept] = '\0';
    return kept;
}

//// S(concatenate(WORDS, WORDS));
char *concatenate(const char *a, const char *b) {
    char *joined = malloc(strlen(a) + strlen(b) + 1);
    if (!joined) return NULL;
    strcpy(joined, a);
    return strcat(joined, b);
}

//// I(format_size(room(24), ri(1, 24), ru()));
int format_size(char *out, size_t room, uint64_t size) {
    double value = size;
    int unit = 0;
    while (value >= 1024 && unit < 4) value /= 1024, unit++;
    return snprintf(out, room, "%.1f %c", value, "BKMGT"[unit]);
}

//// char *s = room(32); sprintf(s, ri(0, 5) ? "%ld-%ld-%ld" : "%ld-%ld", ri(1, 2100), ri(0, 13), ri(0, 33)); I(valid_date(s));
bool valid_date(const char *s) {
    int year, month, day;
    if (sscanf(s, "%d-%d-%d", &year, &month, &day) != 3) return false;
    return month >= 1 && month <= 12 && day >= 1 && day <= (month == 2 ? 29 : 31);
}

//// I(sum_fields(text("0123-,,", 14)));
long sum_fields(const char *s) {
    long sum = 0;
    while (*s) {
        char *end;
        sum += strtol(s, &end, 10);
        s = end == s ? s + 1 : end;
    }
    return sum;
}

//// I(longest_word(WORDS, room(64)));
size_t longest_word(const char *sentence, char *out) {
    char copy[64];
    strncpy(copy, sentence, sizeof copy - 1);
    copy[sizeof copy - 1] = '\0';
    out[0] = '\0';
    for (char *word = strtok(copy, " .,"); word; word = strtok(NULL, " .,"))
        if (strlen(word) > strlen(out)) strcpy(out, word);
    return strlen(out);
}

//// int n = ri(0, 20); to_hex(bytes(n, 0, 255), n, room(2 * n + 1));
void to_hex(const uint8_t *data, size_t n, char *out) {
    static const char digits[] = "0123456789ABCDEF";
    for (size_t i = 0; i < n; i++) {
        out[2 * i] = digits[data[i] >> 4];
        out[2 * i + 1] = digits[data[i] & 15];
    }
    out[2 * n] = '\0';
}

//// I(encode_utf8(ri(0, 0x11ffff) >> ri(0, 14), room(4)));
int encode_utf8(uint32_t c, unsigned char *out) {
    if (c < 0x80) {
        out[0] = c;
        return 1;
    }
    if (c > 0x10ffff) return 0;
    int n = c < 0x800 ? 2 : c < 0x10000 ? 3 : 4;
    for (int i = n - 1; i > 0; i--, c >>= 6) out[i] = 0x80 | (c & 0x3f);
    out[0] = (0xf00 >> n) | c;
    return n;
}

//// char *s = text("ab./", 9); AT(extension(s), s);
const char *extension(const char *path) {
    const char *dot = strrchr(path, '.'), *slash = strrchr(path, '/');
    return dot && (!slash || dot > slash) ? dot + 1 : NULL;
}

//// print_fizzbuzz(ri(0, 20));
void print_fizzbuzz(int n) {
    for (int i = 1; i <= n; i++) {
        if (i % 15 == 0) puts("FizzBuzz");
        else if (i % 3 == 0) puts("Fizz");
        else if (i % 5 == 0) puts("Buzz");
        else printf("%d\n", i);
    }
}

//// I(most_common_letter(WORDS));
char most_common_letter(const char *s) {
    int counts[26] = {0}, best = 0;
    for (; *s; s++)
        if (isalpha((unsigned char)*s)) counts[tolower(*s) - 'a']++;
    for (int i = 1; i < 26; i++)
        if (counts[i] > counts[best]) best = i;
    return 'a' + best;
}

//// char *w[5]; for (int i = 0; i < 5; i++) w[i] = text("ab", 4); S(join(w, ri(0, 5), ','));
char *join(char **words, int n, char separator) {
    size_t size = 1;
    for (int i = 0; i < n; i++) size += strlen(words[i]) + 1;
    char *out = calloc(size, 1), *p = out;
    for (int i = 0; i < n; i++) {
        if (i > 0) *p++ = separator;
        memcpy(p, words[i], strlen(words[i]));
        p += strlen(words[i]);
    }
    return out;
}
