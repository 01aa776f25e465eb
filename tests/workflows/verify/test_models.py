"""The models of libc against the real one: a native run says what the candidate must print."""

import json
import subprocess

import pytest

from tests.fixtures.build import build

HEADERS = "".join(
    f"#include <{name}.h>\n" for name in ("ctype", "errno", "math", "stdio", "stdlib", "string")
)
BODIES = {
    "printf": r"""
        printf("%5d|%-5d|%05d|%+d|% d|%.3d|%x|%#X|%#o|%hhd|%lu|%lld|%zu|%c|%%\n",
               -42, 42, -42, 7, 7, 5, -1, 255, 8, 300, -1L, -5LL, sizeof(long), 'q');
        printf("%f|%8.2f|%-8.1e|%g|%G|%+.0f|%f|%*.*s|%.0d\n",
               1.5, -2.345, 12345.678, 1e-5, 1e20, 2.5, INFINITY, 6, 2, "text", 0);
        char b[6]; printf("%d %s", snprintf(b, sizeof b, "%s-%d", "abcd", 77), b);""",
    "conversions": r"""
        const char *texts[] = {"  -12x", "0x1F", "017", "0x", "+", "99999999999999999999", "1e3z"};
        for (int i = 0; i < 7; i++) for (int base = 0; base < 17; base += 8) {
            char *end; long n = strtol(texts[i], &end, base);
            printf("%ld %d %lu ", n, (int)(end - texts[i]), strtoul(texts[i], 0, base));
            double x = strtod(texts[i], &end); printf("%g %d\n", x, (int)(end - texts[i]));
        }""",
    "strings": r"""
        char b[16] = "zzzzzzzzzzzzzzz"; const char *s = "hello, world";
        strncpy(b, "ab", 4); strncat(b, "cdef", 2); memmove(b + 1, b, 5);
        printf("%s %s %s %s %s %zu %zu %d %d", b, strchr(s, 'o'), strrchr(s, 'o'), strstr(s, "wo"),
               strpbrk(s, " ,"), strspn(s, "ehl"), strcspn(s, "w"), strcmp("a", "\xe9") < 0,
               strncmp("abc", "abd", 2));
        for (int c = -3; c < 130; c += 3)
            printf("%d %d %d %d %d,", isalpha(c), ispunct(c), isspace(c), isxdigit(c),
                   toupper(c));""",
    "mathematics": r"""
        double xs[] = {-2.5, -0.5, 0, 0.5, 3.5, 800, INFINITY};
        for (int i = 0; i < 7; i++) { double x = xs[i];
            printf("%g %g %g %g %g %g %g %g %g %d\n", round(x), rint(x), ceil(x), exp(x), sinh(x),
                   log(fabs(x)), pow(x, -3), fmax(x, NAN), ldexp(x, 4), isnan(fmod(x, 0))); }""",
}


@pytest.mark.parametrize("subject", BODIES)
def test_a_model_prints_what_libc_does(verify, subject):
    original = f"{HEADERS}void f(void) {{ {BODIES[subject]} errno = 0; }}\n"
    flags = ("-O0", "-w", "-fno-builtin", "-lm")
    printed = subprocess.check_output([build(original + "int main() { f(); }", "gcc", *flags)])
    candidate = (
        f"{HEADERS}void f(void) {{ fputs({json.dumps(printed.decode())}, stdout); errno = 0; }}"
    )
    result = verify(original, "f", candidate, flags=flags, trials=50)
    assert result["verdict"] == "agrees", result["reason"]
    assert result["modelled"] and not result["stand_ins"]
