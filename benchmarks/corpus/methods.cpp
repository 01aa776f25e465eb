#include <cmath>
#include <cstring>
struct Stack { int items[6]; int top; bool push(int item); int pop(); long total() const; void rotate(); };
struct Body {
    float position, speed, mass; bool fixed;
    void step(float dt); float energy() const; void bounce(Body &other); bool operator<(const Body &other) const;
};
struct Shape { int scale; virtual int area() const; int cost(int price) const; bool larger(const Shape &other) const; };
struct Reader { const char *text; int at; bool accept(char c); int number(); Reader *fork() const; };
//// shared
int Shape::area() const { return scale % 100; }
//// tests
static Stack *any_Stack_p() { Stack *s = new Stack; for (int &item : s->items) item = any_int(); s->top = below(7); return s; }
static void show_Stack_p(const Stack *s) { show_bytes(s, sizeof *s); }
static Body *any_Body_p() { return new Body{any_float(), any_float(), any_float(), below(3) == 0}; }
static void show_Body_p(const Body *b) { show_float(b->position); show_float(b->speed); show_float(b->mass); show_int(b->fixed); }
static Shape *any_Shape_p() { Shape *s = new Shape; s->scale = any_int(); return s; }
static void show_Shape_p(const Shape *s) { show_int(s->scale); }
static Reader *any_Reader_p() { return new Reader{any_char_p(), (int)below(2)}; }
static void show_Reader_p(const Reader *r) { show_char_p(r->text); show_int(r->at); }
//// functions
bool Stack::push(int item) { if (top >= 6) return false; items[top++] = item; return true; }

int Stack::pop() { return top > 0 ? items[--top] : -1; }

long Stack::total() const { long sum = 0; for (int i = 0; i < top; i++) sum += items[i]; return sum; }

void Stack::rotate() { if (top < 3) return; int third = items[top - 3]; items[top - 3] = items[top - 2]; items[top - 2] = items[top - 1]; items[top - 1] = third; }

void Body::step(float dt) { if (fixed) return; speed -= 9.8f * dt; position += speed * dt; if (position < 0) { position = 0; speed = -speed * 0.5f; } }

float Body::energy() const { return 0.5f * mass * speed * speed + mass * std::fabs(position); }

void Body::bounce(Body &other) { float mine = speed; speed = other.fixed ? -mine : other.speed; if (!other.fixed) other.speed = mine; }

bool Body::operator<(const Body &other) const { return position < other.position || (position == other.position && mass > other.mass); }

int Shape::cost(int price) const { return price > 0 ? area() % 50 + price / 2 : 0; }

bool Shape::larger(const Shape &other) const { int mine = area(); return mine > other.area(); }

bool Reader::accept(char c) { if (c == 0 || text[at] != c) return false; at++; return true; }

int Reader::number() { int value = 0; while (text[at] >= '0' && text[at] <= '9' && value < 1000) value = value * 10 + text[at++] - '0'; return value; }

Reader *Reader::fork() const { return new Reader{text + at, 0}; }
