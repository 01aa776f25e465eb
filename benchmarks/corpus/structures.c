#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct point { int x, y; };
struct vector { float x, y, z; };
struct box { long left, top, right, bottom; };
struct node { int value; struct node *next; };
struct tree { int key; struct tree *left, *right; };
struct ring { unsigned head, count; short items[8]; };
struct account { char kind; long balance; unsigned frozen : 1, level : 3; char name[10]; };
struct buffer { int *items; int count, room; };
typedef int (*unary)(int);
extern int counter, limit, history[4];
extern unsigned seed;
extern unary hook;
void report(int code, int detail);
//// shared
int counter, limit = 10, history[4];
unsigned seed = 1;
unary hook;
//// tests
static int twice(int x) { show_int(x); return x % 7 - 2; }
static unary any_unary(void) { return twice; }
static void show_unary(unary f) {}
static struct point any_point(void) { return (struct point){any_int(), any_int()}; }
static struct vector any_vector(void) { return (struct vector){any_float(), any_float(), any_float()}; }
static struct box any_box(void) { return (struct box){any_int(), any_int(), any_int(), any_int()}; }
static void show_point(struct point p) { show_int(p.x); show_int(p.y); }
static void show_vector(struct vector v) { show_float(v.x); show_float(v.y); show_float(v.z); }
static void show_box(struct box b) { show_long(b.left); show_long(b.top); show_long(b.right); show_long(b.bottom); }
static struct box *any_box_p(void) { struct box *b = malloc(sizeof *b); *b = any_box(); return b; }
static void show_box_p(const struct box *b) { show_box(*b); }
static struct node *any_node_p(void) { if (below(5) == 0) return NULL; struct node *n = malloc(sizeof *n); n->value = any_int(); n->next = any_node_p(); return n; }
static void show_node_p(const struct node *n) { for (int i = 0; n && i < 99; n = n->next, i++) show_int(n->value); show_int(-1); }
static struct tree *any_tree_p(void) { if (below(9) < 5) return NULL; struct tree *t = malloc(sizeof *t); t->key = any_int(); t->left = any_tree_p(); t->right = any_tree_p(); return t; }
static void show_tree_p(const struct tree *t) { show_int(t ? t->key : -1); if (t) { show_tree_p(t->left); show_tree_p(t->right); } }
static struct ring *any_ring_p(void) { struct ring *r = malloc(sizeof *r); r->head = below(8); r->count = below(9); for (int i = 0; i < 8; i++) r->items[i] = any_int(); return r; }
static void show_ring_p(const struct ring *r) { show_bytes(r, sizeof *r); }
static struct account *any_account_p(void) { struct account *a = calloc(1, sizeof *a); a->kind = "scx"[below(3)]; a->balance = any_int(); a->frozen = below(2); a->level = below(8); return a; }
static void show_account_p(const struct account *a) { show_int(a != NULL); if (a) { show_int(a->kind); show_long(a->balance); show_int(a->frozen + 2 * a->level); show_char_p(a->name); } }
static struct buffer *any_buffer_p(void) { struct buffer *b = malloc(sizeof *b); b->items = any_int_p(); b->room = below(6); b->count = below(b->room + 1); return b; }
static void show_buffer_p(const struct buffer *b) { show_int(b->count); show_int(b->room); show_bytes(b->items, b->count * sizeof(int)); }
#define BEFORE counter = any_int(); limit = any_int(); seed = any_int(); hook = below(3) ? twice : NULL; for (int i = 0; i < 4; i++) history[i] = any_int();
#define AFTER show_int(counter); show_int(limit); show_int(seed); show_int(hook != NULL); show_bytes(history, sizeof history);
//// functions
struct point add_points(struct point a, struct point b) { struct point sum = {a.x + b.x, a.y + b.y}; return sum; }

long manhattan(struct point a, struct point b) { return labs((long)a.x - b.x) + labs((long)a.y - b.y); }

struct vector cross(struct vector a, struct vector b) { struct vector c = {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; return c; }

struct box grow(struct box b, int margin) { b.left -= margin; b.top -= margin; b.right += margin; b.bottom += margin; return b; }

bool contains(const struct box *b, struct point p) { return p.x >= b->left && p.x < b->right && p.y >= b->top && p.y < b->bottom; }

void unite(struct box *b, const struct box *other) { if (other->left < b->left) b->left = other->left; if (other->top < b->top) b->top = other->top; if (other->right > b->right) b->right = other->right; if (other->bottom > b->bottom) b->bottom = other->bottom; }

int list_length(const struct node *list) { int length = 0; for (; list; list = list->next) length++; return length; }

struct node *list_find(struct node *list, int value) { while (list && list->value != value) list = list->next; return list; }

struct node *list_reverse(struct node *list) { struct node *done = NULL; while (list) { struct node *next = list->next; list->next = done; done = list; list = next; } return done; }

struct node *list_push(struct node *list, int value) { struct node *head = malloc(sizeof *head); if (!head) return list; head->value = value; head->next = list; return head; }

struct node *list_unlink(struct node *list, int value) { struct node **at = &list; while (*at) { if ((*at)->value == value) *at = (*at)->next; else at = &(*at)->next; } return list; }

struct node *list_merge(struct node *a, struct node *b) { if (!a) return b; if (!b) return a; if (a->value <= b->value) { a->next = list_merge(a->next, b); return a; } b->next = list_merge(a, b->next); return b; }

struct node *list_middle(struct node *list) { struct node *fast = list; while (fast && fast->next) { fast = fast->next->next; list = list->next; } return list; }

struct node *list_copy(const struct node *list) { if (!list) return NULL; struct node *copy = malloc(sizeof *copy); if (!copy) abort(); copy->value = list->value; copy->next = list_copy(list->next); return copy; }

struct node *list_range(int n) { struct node *list = NULL; while (n > 0) { struct node *head = calloc(1, sizeof *head); if (!head) break; head->value = n--; head->next = list; list = head; } return list; }

int tree_height(const struct tree *t) { if (!t) return 0; int left = tree_height(t->left), right = tree_height(t->right); return 1 + (left > right ? left : right); }

bool tree_has(const struct tree *t, int key) { while (t) { if (key == t->key) return true; t = key < t->key ? t->left : t->right; } return false; }

struct tree *tree_insert(struct tree *t, int key) { if (!t) { t = calloc(1, sizeof *t); if (t) t->key = key; } else if (key < t->key) t->left = tree_insert(t->left, key); else if (key > t->key) t->right = tree_insert(t->right, key); return t; }

void tree_mirror(struct tree *t) { if (!t) return; struct tree *left = t->left; t->left = t->right; t->right = left; tree_mirror(t->left); tree_mirror(t->right); }

struct tree *tree_rotate(struct tree *t) { if (!t || !t->left) return t; struct tree *top = t->left; t->left = top->right; top->right = t; return top; }

bool ring_put(struct ring *r, short item) { if (r->count >= 8) return false; r->items[(r->head + r->count) % 8] = item; r->count++; return true; }

int ring_take(struct ring *r) { if (r->count == 0) return -1; int item = r->items[r->head % 8]; r->head = (r->head + 1) % 8; r->count--; return item; }

int withdraw(struct account *a, int amount) { if (a->frozen) return -2; if (amount <= 0 || (a->kind != 'c' && amount > a->balance)) return -1; a->balance -= amount; return 0; }

void promote(struct account *a) { if (a->level < 7) a->level++; a->frozen = a->balance < 0; }

struct account *open_account(const char *name, long balance) { struct account *a = calloc(1, sizeof *a); if (!a) return NULL; a->kind = 's'; a->balance = balance; a->level = 1; strncpy(a->name, name, 9); return a; }

bool append(struct buffer *b, int item) { if (b->count == b->room) { int room = b->room ? 2 * b->room : 4; int *items = realloc(b->items, room * sizeof(int)); if (!items) return false; b->items = items; b->room = room; } b->items[b->count++] = item; return true; }

int next_ticket(void) { if (counter >= limit) counter = 0; return ++counter; }

unsigned next_random(void) { seed = seed * 1664525u + 1013904223u; return seed >> 8; }

void remember(int value) { for (int i = 3; i > 0; i--) history[i] = history[i - 1]; history[0] = value; }

int set_limit(int value) { int old = limit; if (value > 0) limit = value; else report(3, value); return old; }

int run_hook(int value) { return hook ? hook(value ^ 1) : -1; }

void map_all(int *values, int n, unary f) { for (int i = 0; i < n; i++) values[i] = f(values[i]); }

int first_passing(const struct node *list, unary test) { for (int at = 0; list; list = list->next, at++) { if (test(list->value) > 0) return at; } return -1; }

void tree_visit(const struct tree *t, unary visit) { if (!t) return; tree_visit(t->left, visit); visit(t->key); tree_visit(t->right, visit); }

int checked_index(int at, int size) { if (at < 0) { report(1, at); return 0; } if (at >= size) { report(2, size); return size - 1; } return at; }
