/* Runs one native test many times. `oracle TEST` prints a hash for each round, or 0 where the
   function crashed or hung. `oracle TEST HASHES` exits with 1 at the first round that differs. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>
#include "oracle.h"

enum { ROUNDS = 1500 };
int drawn_length;
static uint64_t state, hash;
static const char *last_text;
static sigjmp_buf escape;

uint64_t below(uint64_t bound) {
    uint64_t x = state += 0x9e3779b97f4a7c15u;
    x = (x ^ x >> 31) * 0xd6e8feb86659fd93u;
    x = (x ^ x >> 29) * 0xd6e8feb86659fd93u;
    return (x ^ x >> 32) % bound;
}

long any_long(void) {
    switch (below(8)) {
    case 0: return below(~0ul);
    case 1: return (1ul << below(64)) - below(2);
    case 2: return below(1ul << below(40));
    case 3: return below(600);
    case 4: return below(128);
    default: return (long)below(16) - 4;
    }
}

int any_int(void) { return (int)any_long(); }

double any_double(void) {
    static const double special[] = {0.0, -0.0, 1.0, NAN, INFINITY, -INFINITY, 1e30, 360.0};
    switch (below(8)) {
    case 0: return special[below(8)];
    case 1: case 2: return ((double)below(2000000) - 1000000) / 997;
    case 3: case 4: return (double)below(1000) / 999;
    default: return ((double)below(17) - 8) / 2;
    }
}

char *any_char_p(void) {
    static const char *alphabets[] = {"ab", "az AZ_\t", "0189-+", "(a)", "a/*?b", "aeiouxmn`{@[:", "\x80\xff~a"};
    static const char *words[] = {"if", "else", "while"};
    char *text = calloc(400, 1);
    const char *alphabet = alphabets[below(7)];
    for (int i = below(14); i > 0; i--) text[i - 1] = alphabet[below(strlen(alphabet))];
    if (below(12) == 0) strcpy(text, words[below(3)]);
    if (last_text && below(3) == 0) strcpy(text, last_text + below(strlen(last_text) + 1) * below(2));
    return (char *)(last_text = text);
}

void show_long(long value) { hash = (hash ^ value) * 0x100000001b3u + (hash >> 40) + 1; }
void show_int(int value) { show_long(value); }
void show_float(float value) { show_double(value); }
void show_double(double value) { if (isnan(value)) show_long(7); else show_bytes(&value, sizeof value); }
void show_bytes(const void *data, size_t size) { while (size--) show_long(((const unsigned char *)data)[size]); }
void show_char_p(const char *text) { if (text) show_bytes(text, strlen(text) + 1); else show_long(-1); }
void report(int code, int detail) { show_int(code); show_int(detail); }

static void give_up(int number) { siglongjmp(escape, number); }

int main(int count, char **arguments) {
    static char spare[1 << 16];
    void (*test)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, arguments[1]);
    FILE *expected = count > 2 ? fopen(arguments[2], "r") : NULL;
    sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, NULL);
    struct sigaction action = {.sa_handler = give_up, .sa_flags = SA_ONSTACK};
    int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGVTALRM};
    for (int i = 0; i < 6; i++) sigaction(signals[i], &action, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        unsigned long wanted = 1;
        if (expected && (fscanf(expected, "%lx", &wanted) != 1 || wanted == 0)) continue;
        state = round * 1000003ul, hash = 1, last_text = NULL;
        drawn_length = below(4) ? below(9) : below(25);
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = expected ? 400000 : 10000}, NULL);
        if (sigsetjmp(escape, 1) == 0) test(); else hash = 0;
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
        if (!expected) printf("%lx\n", (unsigned long)hash);
        else if (hash != wanted) _exit(1);
    }
    return 0;
}
