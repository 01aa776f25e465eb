#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct node { int value; struct node *next; };
struct tree { int key; struct tree *left, *right; };
struct ring { int head, count; int slots[8]; };
struct buffer { int *data; size_t size, capacity; };
#define LIST(name) struct node pool[9], *name = 0; for (int i = ri(0, 9); i--;) pool[i] = (struct node){ri(-4, 4), name}, name = pool + i
#define TREE(name) struct tree pool[15], *name = pool; for (int i = 0; i < 15; i++) pool[i] = (struct tree){ri(0, 9), i < 7 && ri(0, 3) ? pool + 2 * i + 1 : 0, i < 7 && ri(0, 3) ? pool + 2 * i + 2 : 0}

//// int n = ri(0, 40); I(total(ints(n, -99, 99), n));
int total(const int *values, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += values[i];
    return sum;
}

//// int n = ri(0, 40); I(largest(ints(n, -99, 99), n));
int largest(const int *values, size_t n) {
    int best = INT_MIN;
    for (size_t i = 0; i < n; i++)
        if (values[i] > best) best = values[i];
    return best;
}

//// int n = ri(0, 40); I(count_even(ints(n, -99, 99), n));
int count_even(const int *values, int n) {
    int count = 0;
    for (int i = 0; i < n; i++)
        if (values[i] % 2 == 0) count++;
    return count;
}

//// int n = ri(0, 40); I(wide_total(shorts(n, -30000, 30000), n));
long wide_total(const short *values, int n) {
    long sum = 0;
    for (int i = 0; i < n; i++) sum += values[i];
    return sum;
}

//// int n = ri(0, 30); I(binary_search(sorted(n), n, ri(-1, 40)));
int binary_search(const int *values, int n, int key) {
    int lo = 0, hi = n - 1;
    while (lo <= hi) {
        int mid = lo + (hi - lo) / 2;
        if (values[mid] == key) return mid;
        if (values[mid] < key) lo = mid + 1;
        else hi = mid - 1;
    }
    return -1;
}

//// int n = ri(0, 20); bubble_sort(ints(n, -99, 99), n);
void bubble_sort(int *values, int n) {
    for (int i = 0; i < n - 1; i++)
        for (int j = 0; j < n - 1 - i; j++)
            if (values[j] > values[j + 1]) {
                int t = values[j];
                values[j] = values[j + 1];
                values[j + 1] = t;
            }
}

//// int n = ri(0, 20); insertion_sort(doubles(n, -99, 99), n);
void insertion_sort(double *values, int n) {
    for (int i = 1; i < n; i++) {
        double key = values[i];
        int j = i - 1;
        for (; j >= 0 && values[j] > key; j--) values[j + 1] = values[j];
        values[j + 1] = key;
    }
}

//// int n = ri(0, 20); quicksort(ints(n, -99, 99), 0, n - 1);
void quicksort(int *values, int lo, int hi) {
    if (lo >= hi) return;
    int pivot = values[hi], split = lo;
    for (int i = lo; i <= hi; i++)
        if (values[i] <= pivot) {
            int t = values[i];
            values[i] = values[split];
            values[split++] = t;
        }
    quicksort(values, lo, split - 2);
    quicksort(values, split, hi);
}

//// int n = ri(0, 30); reverse_array(ints(n, -99, 99), n);
void reverse_array(int *values, int n) {
    for (int i = 0; i < n / 2; i++) {
        int t = values[i];
        values[i] = values[n - 1 - i];
        values[n - 1 - i] = t;
    }
}

//// int n = ri(0, 20); I(remove_repeats(sorted(n), n));
int remove_repeats(int *values, int n) {
    int kept = 0;
    for (int i = 0; i < n; i++)
        if (kept == 0 || values[i] != values[kept - 1]) values[kept++] = values[i];
    return kept;
}

//// int n = ri(1, 20); I(best_stretch(longs(n, -99, 99), n));
long best_stretch(const long *values, int n) {
    long best = values[0], current = values[0];
    for (int i = 1; i < n; i++) {
        current = current > 0 ? current + values[i] : values[i];
        if (current > best) best = current;
    }
    return best;
}

//// int n = ri(0, 9), m = ri(0, 9); merge(sorted(n), n, sorted(m), m, room(4 * (n + m)));
void merge(const int *a, int n, const int *b, int m, int *out) {
    int i = 0, j = 0, k = 0;
    while (i < n && j < m) out[k++] = a[i] <= b[j] ? a[i++] : b[j++];
    while (i < n) out[k++] = a[i++];
    while (j < m) out[k++] = b[j++];
}

//// int n = ri(0, 7); I(three_sum_zero(ints(n, -9, 9), n));
bool three_sum_zero(const int *values, int n) {
    for (int i = 0; i < n; i++)
        for (int j = i + 1; j < n; j++)
            for (int k = j + 1; k < n; k++)
                if (values[i] + values[j] + values[k] == 0) return true;
    return false;
}

//// int n = ri(0, 20), *p = prefix_sums(ints(n, -99, 99), n); EACH(I, p, n + 1);
int *prefix_sums(const int *values, int n) {
    int *sums = malloc((n + 1) * sizeof(int));
    if (!sums) return NULL;
    sums[0] = 0;
    for (int i = 0; i < n; i++) sums[i + 1] = sums[i] + values[i];
    return sums;
}

//// int n = ri(0, 20), count, *p = positives(ints(n, -9, 9), n, &count); EACH(I, p, count);
int *positives(const int *values, int n, int *count) {
    int *kept = malloc(n * sizeof(int));
    *count = 0;
    for (int i = 0; i < n; i++)
        if (values[i] > 0) kept[(*count)++] = values[i];
    return kept;
}

//// I(count_primes(ri(0, 300)));
int count_primes(int limit) {
    char *crossed = calloc(limit + 1, 1);
    int count = 0;
    for (int i = 2; i <= limit; i++) {
        if (crossed[i]) continue;
        count++;
        for (int j = 2 * i; j <= limit; j += i) crossed[j] = 1;
    }
    free(crossed);
    return count;
}

//// int count, *p = factorise(ri(1, 99999), &count); EACH(I, p, count);
int *factorise(int n, int *count) {
    int *factors = NULL, size = 0;
    for (int d = 2; n > 1; d++)
        for (; n % d == 0; n /= d) {
            factors = realloc(factors, (size + 1) * sizeof(int));
            factors[size++] = d;
        }
    *count = size;
    return factors;
}

//// int n = ri(0, 6); multiply(ints(n * n, -9, 9), ints(n * n, -9, 9), room(4 * n * n), n);
void multiply(const int *a, const int *b, int *c, int n) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            int sum = 0;
            for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
            c[i * n + j] = sum;
        }
}

//// transpose4((void *)floats(16, -9, 9));
void transpose4(float m[4][4]) {
    for (int i = 0; i < 4; i++)
        for (int j = i + 1; j < 4; j++) {
            float t = m[i][j];
            m[i][j] = m[j][i];
            m[j][i] = t;
        }
}

//// int *g[4], w = ri(0, 9); for (int i = 0; i < 4; i++) g[i] = ints(w, 0, 9); I(buckets_needed(g, ri(0, 4), w, ri(1, 5)));
int buckets_needed(int **grid, int rows, int columns, int capacity) {
    int buckets = 0;
    for (int r = 0; r < rows; r++) {
        int water = 0;
        for (int c = 0; c < columns; c++) water += grid[r][c];
        buckets += (water + capacity - 1) / capacity;
    }
    return buckets;
}

//// int n = ri(0, 4); I(fewest_coins(ints(n, 1, 9), n, ri(0, 40)));
int fewest_coins(const int *coins, int n, int amount) {
    int best[amount + 1];
    best[0] = 0;
    for (int a = 1; a <= amount; a++) {
        best[a] = INT_MAX;
        for (int i = 0; i < n; i++)
            if (coins[i] <= a && best[a - coins[i]] < best[a] - 1) best[a] = best[a - coins[i]] + 1;
    }
    return best[amount] == INT_MAX ? -1 : best[amount];
}

//// int n = ri(0, 40); I(checksum32(bytes(n, 0, 255), n));
uint32_t checksum32(const uint8_t *data, size_t n) {
    uint32_t crc = ~0u;
    while (n--) {
        crc ^= *data++;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0xedb88320 & -(crc & 1));
    }
    return ~crc;
}

//// int n = ri(0, 60); mask_bytes(bytes(n, 0, 255), n, ru());
void mask_bytes(uint8_t *data, size_t n, uint8_t key) {
    for (size_t i = 0; i < n; i++) data[i] ^= key;
}

//// int n = ri(0, 30); increment_all(ints(n, -99, 99), n);
void increment_all(int *values, int n) {
    for (int i = 0; i < n; i++) values[i]++;
}

//// int n = ri(1, 12); rotate(ints(n, -99, 99), n, ri(0, 30));
void rotate(int *values, int n, int by) {
    by %= n;
    int *saved = malloc(by * sizeof(int));
    memcpy(saved, values, by * sizeof(int));
    memmove(values, values + by, (n - by) * sizeof(int));
    memcpy(values + n - by, saved, by * sizeof(int));
    free(saved);
}

//// int n = ri(0, 5); I(is_monotonic(ints(n, 0, 2), n));
bool is_monotonic(const int *values, int n) {
    bool rises = false, falls = false;
    for (int i = 1; i < n; i++) {
        if (values[i] > values[i - 1]) rises = true;
        if (values[i] < values[i - 1]) falls = true;
    }
    return !(rises && falls);
}

//// int n = ri(0, 9); I(second_smallest(ints(n, -4, 4), n));
int second_smallest(const int *values, int n) {
    int first = INT_MAX, second = INT_MAX;
    for (int i = 0; i < n; i++) {
        if (values[i] < first) second = first, first = values[i];
        else if (values[i] > first && values[i] < second) second = values[i];
    }
    return second == INT_MAX ? -1 : second;
}

//// int n = ri(1, 15); sift_down(ints(n, 0, 99), n, ri(0, n - 1));
void sift_down(int *heap, size_t n, size_t at) {
    for (size_t child; (child = 2 * at + 1) < n; at = child) {
        if (child + 1 < n && heap[child + 1] > heap[child]) child++;
        if (heap[at] >= heap[child]) break;
        int t = heap[at];
        heap[at] = heap[child];
        heap[child] = t;
    }
}

//// LIST(l); for (l = reverse_list(l); l; l = l->next) I(l->value);
struct node *reverse_list(struct node *head) {
    struct node *previous = NULL;
    while (head) {
        struct node *next = head->next;
        head->next = previous;
        previous = head;
        head = next;
    }
    return previous;
}

//// LIST(l); I(insert_sorted(&l, ri(-5, 5))); for (; l; l = l->next) I(l->value);
bool insert_sorted(struct node **head, int value) {
    struct node *fresh = malloc(sizeof *fresh);
    if (!fresh) return false;
    while (*head && (*head)->value < value) head = &(*head)->next;
    fresh->value = value;
    fresh->next = *head;
    *head = fresh;
    return true;
}

//// LIST(l); AT(middle(l), pool);
struct node *middle(struct node *head) {
    for (struct node *fast = head; fast && fast->next; fast = fast->next->next) head = head->next;
    return head;
}

//// TREE(t); I(height(t));
int height(const struct tree *t) {
    if (!t) return 0;
    int left = height(t->left), right = height(t->right);
    return 1 + (left > right ? left : right);
}

//// TREE(t); AT(find_key(t, ri(0, 9)), pool);
struct tree *find_key(struct tree *t, int key) {
    while (t && t->key != key) t = key < t->key ? t->left : t->right;
    return t;
}

//// struct ring *r = (void *)ints(10, 0, 7); r->count = ri(0, 8); I(ring_push(r, ri(-99, 99)));
bool ring_push(struct ring *r, int value) {
    if (r->count == 8) return false;
    r->slots[(r->head + r->count++) % 8] = value;
    return true;
}

//// struct buffer b = {0}; for (int i = ri(0, 20); i--;) I(append(&b, i)); EACH(I, b.data, b.size); I(b.capacity);
int append(struct buffer *b, int value) {
    if (b->size == b->capacity) {
        size_t capacity = b->capacity ? b->capacity * 2 : 4;
        int *data = realloc(b->data, capacity * sizeof(int));
        if (!data) return -1;
        b->data = data;
        b->capacity = capacity;
    }
    b->data[b->size++] = value;
    return 0;
}

//// int n = ri(0, 9); I(fold(ints(n, -9, 9), n, abs));
int fold(const int *values, int n, int (*weigh)(int)) {
    int result = 0;
    for (int i = 0; i < n; i++) result = result * 3 + weigh(values[i]);
    return result;
}

//// int n = ri(1, 12); D(median(floats(n, -9, 9), n));
float median(float *values, int n) {
    for (int i = 0; i < n; i++) {
        int least = i;
        for (int j = i + 1; j < n; j++)
            if (values[j] < values[least]) least = j;
        float t = values[i];
        values[i] = values[least];
        values[least] = t;
    }
    return n % 2 ? values[n / 2] : 0.5 * (values[n / 2 - 1] + values[n / 2]);
}

//// int n = ri(0, 9); size_t used; I(read_varint(bytes(n, 60, 255), n, &used)); I(used);
uint64_t read_varint(const uint8_t *data, size_t n, size_t *used) {
    uint64_t value = 0;
    for (size_t i = 0; i < n; i++) {
        value |= (uint64_t)(data[i] & 0x7f) << 7 * i;
        if (!(data[i] & 0x80)) {
            *used = i + 1;
            return value;
        }
    }
    *used = 0;
    return 0;
}

//// int n = ri(0, 30); histogram(ints(n, -9, 109), n, room(40));
void histogram(const int *scores, int n, int *bins) {
    memset(bins, 0, 10 * sizeof(int));
    for (int i = 0; i < n; i++)
        if (scores[i] >= 0 && scores[i] < 100) bins[scores[i] / 10]++;
}

//// int n = ri(0, 12); I(trapped_water(ints(n, 0, 9), n));
int trapped_water(const int *heights, int n) {
    int left = 0, right = n - 1, level = 0, water = 0;
    while (left < right) {
        int lower = heights[left] < heights[right] ? heights[left++] : heights[right--];
        if (lower > level) level = lower;
        water += level - lower;
    }
    return water;
}

//// int n = ri(0, 30); I(sum_of_gaps(ints(n, -99, 99), ints(n, -99, 99), n));
int sum_of_gaps(const int *a, const int *b, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += abs(a[i] - b[i]);
    return sum;
}

//// int n = ri(0, 30), *p = range(ri(-9, 9), n, ri(-3, 3)); EACH(I, p, n);
int *range(int start, int n, int step) {
    int *values = malloc(n * sizeof(int));
    for (int i = 0; i < n; i++) values[i] = start + i * step;
    return values;
}

//// int n = ri(0, 8); I(knapsack(ints(n, 1, 9), ints(n, 1, 50), n, ri(0, 30)));
int knapsack(const int *weights, const int *prices, int n, int capacity) {
    int *best = calloc(capacity + 1, sizeof(int));
    for (int i = 0; i < n; i++)
        for (int c = capacity; c >= weights[i]; c--)
            if (best[c - weights[i]] + prices[i] > best[c]) best[c] = best[c - weights[i]] + prices[i];
    int result = best[capacity];
    free(best);
    return result;
}

//// int n = ri(0, 9); I(lone_value(ints(n, -9, 9), n));
int lone_value(const int *values, int n) {
    int result = 0;
    while (n-- > 0) result ^= *values++;
    return result;
}
