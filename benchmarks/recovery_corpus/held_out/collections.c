#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct node { int value; struct node *next; };
struct tree { int key; struct tree *left, *right; };
struct span { int start, end; };
#define LIST(name) struct node name##s[9], *name = 0; for (int i = ri(0, 9), v = 9; i--;) name##s[i] = (struct node){v -= ri(0, 2), name}, name = name##s + i

//// int n = ri(0, 30); I(lower_bound(sorted(n), n, ri(-1, 40)));
size_t lower_bound(const int *values, size_t n, int key) {
    size_t lo = 0;
    while (n > 0) {
        size_t half = n / 2;
        if (values[lo + half] < key) lo += half + 1, n -= half + 1;
        else n = half;
    }
    return lo;
}

//// int n = ri(0, 30); shell_sort(longs(n, -99, 99), n);
void shell_sort(long *values, int n) {
    for (int gap = n / 2; gap > 0; gap /= 2)
        for (int i = gap; i < n; i++) {
            long held = values[i];
            int j = i;
            for (; j >= gap && values[j - gap] > held; j -= gap) values[j] = values[j - gap];
            values[j] = held;
        }
}

//// int n = ri(0, 40); counting_sort(bytes(n, 0, 255), n);
void counting_sort(unsigned char *values, int n) {
    int counts[256] = {0};
    for (int i = 0; i < n; i++) counts[values[i]]++;
    for (int v = 0; v < 256; v++)
        while (counts[v]--) *values++ = v;
}

//// int n = ri(1, 15); I(majority(ints(n, 0, 1), n));
int majority(const int *values, int n) {
    int leader = values[0], votes = 0;
    for (int i = 0; i < n; i++) {
        if (votes == 0) leader = values[i];
        votes += values[i] == leader ? 1 : -1;
    }
    return leader;
}

//// int n = ri(0, 20); move_zeros_back(ints(n, -2, 2), n);
void move_zeros_back(int *values, int n) {
    int kept = 0;
    for (int i = 0; i < n; i++)
        if (values[i]) values[kept++] = values[i];
    while (kept < n) values[kept++] = 0;
}

//// int n = ri(0, 20); I(best_trade(ints(n, 1, 99), n));
int best_trade(const int *prices, int n) {
    int cheapest = INT_MAX, profit = 0;
    for (int i = 0; i < n; i++) {
        if (prices[i] < cheapest) cheapest = prices[i];
        else if (prices[i] - cheapest > profit) profit = prices[i] - cheapest;
    }
    return profit;
}

//// int n = ri(0, 20); I(longest_rise(ints(n, 0, 20), n));
int longest_rise(const int *values, int n) {
    int *lengths = malloc(n * sizeof *lengths), best = 0;
    for (int i = 0; i < n; i++) {
        lengths[i] = 1;
        for (int j = 0; j < i; j++)
            if (values[j] < values[i] && lengths[j] >= lengths[i]) lengths[i] = lengths[j] + 1;
        if (lengths[i] > best) best = lengths[i];
    }
    free(lengths);
    return best;
}

//// int n = ri(0, 7); I(next_permutation(ints(n, 0, 4), n));
bool next_permutation(int *v, int n) {
    int i = n - 2, j = n - 1, t;
    while (i >= 0 && v[i] >= v[i + 1]) i--;
    if (i < 0) return false;
    while (v[j] <= v[i]) j--;
    t = v[i], v[i] = v[j], v[j] = t;
    for (i++, j = n - 1; i < j; i++, j--) t = v[i], v[i] = v[j], v[j] = t;
    return true;
}

//// int n = ri(0, 40), *r = ints(2, 0, 0); extremes(shorts(n, -999, 999), n, r, r + 1);
void extremes(const short *values, int n, int *lo, int *hi) {
    short least = SHRT_MAX, most = SHRT_MIN;
    for (int i = 0; i < n; i++) {
        if (values[i] < least) least = values[i];
        if (values[i] > most) most = values[i];
    }
    *lo = least;
    *hi = most;
}

//// int n = ri(0, 50); brighten(bytes(n, 0, 255), n, ri(0, 200));
void brighten(uint8_t *pixels, int n, int amount) {
    for (int i = 0; i < n; i++) pixels[i] = pixels[i] + amount > 255 ? 255 : pixels[i] + amount;
}

//// int n = ri(0, 50); I(hamming(bytes(n, 0, 2), bytes(n, 0, 2), n));
int hamming(const char *a, const char *b, int n) {
    int differing = 0;
    for (int i = 0; i < n; i++) differing += a[i] != b[i];
    return differing;
}

//// int n = ri(0, 41); I(internet_checksum(bytes(n, 0, 255), n));
uint16_t internet_checksum(const uint8_t *data, size_t n) {
    uint32_t sum = 0;
    for (; n > 1; n -= 2, data += 2) sum += data[0] << 8 | data[1];
    if (n) sum += data[0] << 8;
    while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
    return ~sum;
}

//// int n = ri(4, 30); moving_average(ints(n, -99, 99), n, ri(1, 4), room(4 * n));
void moving_average(const int *values, int n, int window, float *out) {
    int sum = 0;
    for (int i = 0; i < n; i++) {
        sum += values[i];
        if (i >= window) sum -= values[i - window];
        if (i >= window - 1) out[i - window + 1] = (float)sum / window;
    }
}

//// int n = ri(0, 30); to_samples(floats(n, -1, 1), n, room(2 * n));
void to_samples(const float *levels, int n, int16_t *out) {
    for (int i = 0; i < n; i++) out[i] = (int16_t)(levels[i] * 32767);
}

//// int n = ri(0, 20), *row = pascal_row(n); EACH(I, row, n + 1);
int *pascal_row(int n) {
    int *row = calloc(n + 1, sizeof(int));
    row[0] = 1;
    for (int i = 1; i <= n; i++)
        for (int j = i; j > 0; j--) row[j] += row[j - 1];
    return row;
}

//// int w = ri(1, 5), h = ri(1, 5); I(flood(bytes(w * h, 0, 1), w, h, ri(0, w - 1), ri(0, h - 1)));
int flood(char *grid, int width, int height, int x, int y) {
    if (x < 0 || y < 0 || x >= width || y >= height || grid[y * width + x] != 1) return 0;
    grid[y * width + x] = 2;
    return 1 + flood(grid, width, height, x + 1, y) + flood(grid, width, height, x - 1, y)
        + flood(grid, width, height, x, y + 1) + flood(grid, width, height, x, y - 1);
}

//// I(winner((void *)bytes(9, 0, 2)));
char winner(const char b[3][3]) {
    for (int i = 0; i < 3; i++) {
        if (b[i][0] && b[i][0] == b[i][1] && b[i][1] == b[i][2]) return b[i][0];
        if (b[0][i] && b[0][i] == b[1][i] && b[1][i] == b[2][i]) return b[0][i];
    }
    if ((b[0][0] == b[1][1] && b[1][1] == b[2][2]) || (b[0][2] == b[1][1] && b[1][1] == b[2][0])) return b[1][1];
    return 0;
}

//// int *p = ints(12, 0, 0); for (int i = 0; i < 12; i++) p[i] = ri(0, i); I(find_root(p, ri(0, 11)));
int find_root(int *parents, int x) {
    while (parents[x] != x) x = parents[x] = parents[parents[x]];
    return x;
}

//// int n = ri(0, 8); I(merge_spans((struct span *)sorted(2 * n), n));
int merge_spans(struct span *spans, int n) {
    int kept = 0;
    for (int i = 0; i < n; i++) {
        if (kept && spans[i].start <= spans[kept - 1].end) {
            if (spans[i].end > spans[kept - 1].end) spans[kept - 1].end = spans[i].end;
        } else {
            spans[kept++] = spans[i];
        }
    }
    return kept;
}

//// LIST(a); LIST(b); for (a = merge_lists(a, b); a; a = a->next) I(a->value);
struct node *merge_lists(struct node *a, struct node *b) {
    struct node head, *tail = &head;
    while (a && b) {
        struct node **least = a->value <= b->value ? &a : &b;
        tail = tail->next = *least;
        *least = (*least)->next;
    }
    tail->next = a ? a : b;
    return head.next;
}

//// struct tree *t = 0; for (int i = ri(0, 9); i--;) t = tree_insert(t, ri(0, 9)); for (; t; t = ri(0, 1) ? t->left : t->right) I(t->key);
struct tree *tree_insert(struct tree *root, int key) {
    if (!root) {
        root = calloc(1, sizeof *root);
        root->key = key;
    } else if (key < root->key) {
        root->left = tree_insert(root->left, key);
    } else if (key > root->key) {
        root->right = tree_insert(root->right, key);
    }
    return root;
}

//// I(probe_insert((unsigned *)ints(8, 0, 3), 8, ri(1, 99)));
int probe_insert(unsigned *slots, unsigned size, unsigned key) {
    unsigned at = key * 2654435761u % size;
    for (unsigned tries = 0; tries < size; tries++, at = (at + 1) % size)
        if (slots[at] == 0 || slots[at] == key) {
            slots[at] = key;
            return at;
        }
    return -1;
}

//// I(toggle_bit((uint64_t *)longs(4, 0, 1L << 62), ri(0, 255)));
bool toggle_bit(uint64_t *words, size_t bit) {
    words[bit / 64] ^= 1ull << bit % 64;
    return words[bit / 64] >> bit % 64 & 1;
}
