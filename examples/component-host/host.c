// A host of dist/paceline.wasm on wasmtime's C API. Usage: host COMPONENT
// It supplies the clock, and with one thread it waits by sleeping. Being short-lived, it frees nothing.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <wasmtime.h>

typedef wasmtime_component_val_t val;
#define TEXT(text) {strlen(text), (char *)text}
#define VAL(type, ...) ((val){WASMTIME_COMPONENT_##type, {__VA_ARGS__}})
#define NONE VAL(OPTION, .option = NULL)
#define CALL(interface, name, ...) call(interface, name, (val[]){__VA_ARGS__}, sizeof((val[]){__VA_ARGS__}) / sizeof(val))

static wasmtime_context_t *context;
static wasmtime_component_instance_t instance;

static void fail(wasm_name_t why) { fprintf(stderr, "%.*s\n", (int)why.size, why.data), exit(1); }
static void check(wasmtime_error_t *error) {
  wasm_name_t why;
  if (error) wasmtime_error_message(error, &why), fail(why);
}
static int is(wasm_name_t name, const char *text) { return name.size == strlen(text) && !memcmp(name.data, text, name.size); }
static val field(val record, const char *name) {
  wasmtime_component_valrecord_entry_t *entry = record.of.record.data;
  while (!is(entry->name, name)) entry++;
  return entry->val;
}

static uint64_t nanos(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}
static uint64_t monotonic_now(void) { return nanos(CLOCK_MONOTONIC); }
static uint64_t wall_now(void) { return nanos(CLOCK_REALTIME); }
static uint64_t seed(void) {
  uint64_t bits;
  return getentropy(&bits, sizeof bits) ? abort(), 0 : bits;
}
static struct import { const char *name; uint64_t (*read)(void); } imports[] = {
    {"monotonic-now", monotonic_now}, {"wall-now", wall_now}, {"seed", seed}};
static wasmtime_error_t *answer(void *import, wasmtime_context_t *, const wasmtime_component_func_type_t *, val *, size_t, val *result, size_t) {
  *result = VAL(U64, .u64 = ((struct import *)import)->read());
  return NULL;
}

// Calls an export. Of a `result` it gives the value, or exits with the message.
static val call(const char *interface, const char *name, val *arguments, size_t count) {
  wasmtime_component_export_index_t *index = NULL;
  index = wasmtime_component_instance_get_export_index(&instance, context, index, interface, strlen(interface));
  index = wasmtime_component_instance_get_export_index(&instance, context, index, name, strlen(name));
  wasmtime_component_func_t function;
  wasmtime_component_instance_get_func(&instance, context, index, &function);
  val result = NONE;
  check(wasmtime_component_func_call(&function, context, arguments, count, &result, strcmp(name, "end-lease") != 0));
  if (result.kind != WASMTIME_COMPONENT_RESULT) return result;
  if (!result.of.result.is_ok) fail(field(*result.of.result.val, "message").of.string);
  return *result.of.result.val;
}
static const char ENGINE[] = "paceline:limiter/engine@0.2.0", TIMER[] = "paceline:limiter/timer@0.2.0";

static val acquire(val limiter) {
  wasmtime_component_valrecord_entry_t request[] = {
      {TEXT("cost"), VAL(VARIANT, .variant = {TEXT("permits"), &VAL(U64, .u64 = 1)})},
      {TEXT("key"), VAL(VARIANT, .variant = {TEXT("none"), NULL})},
      {TEXT("priority"), VAL(S32, .s32 = 0)}, {TEXT("timeout"), NONE}, {TEXT("plan"), NONE}};
  wasmtime_component_valvariant_t turn = CALL(ENGINE, "acquire", limiter, VAL(RECORD, .record = {5, request}), NONE).of.variant;
  if (is(turn.discriminant, "ready")) return *turn.val;
  for (;;) {
    val *deadline = field(CALL(TIMER, "poll", NONE), "deadline").of.option;
    val *decision = CALL(ENGINE, "collect", *turn.val).of.option;
    if (decision) return *decision;
    if (!deadline) fail((wasm_name_t)TEXT("only a release could end this wait"));
    // A sleep may stand still while the machine is suspended, so look at least once a second.
    int64_t delay = deadline->of.u64 - monotonic_now();
    if (delay > 0) nanosleep(&(struct timespec){0, delay < 999999999 ? delay : 999999999}, NULL);
  }
}

int main(int count, char **arguments) {
  static uint8_t bytes[4 << 20];
  FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
  if (!file) fail((wasm_name_t)TEXT("usage: host COMPONENT"));
  wasm_engine_t *engine = wasm_engine_new();
  wasmtime_component_t *component;
  check(wasmtime_component_new(engine, bytes, fread(bytes, 1, sizeof bytes, file), &component));
  wasmtime_component_linker_t *linker = wasmtime_component_linker_new(engine);
  wasmtime_component_linker_instance_t *host;
  const char *name = "paceline:limiter/host@0.2.0";
  check(wasmtime_component_linker_instance_add_instance(wasmtime_component_linker_root(linker), name, strlen(name), &host));
  for (struct import *import = imports; import < imports + 3; import++)
    check(wasmtime_component_linker_instance_add_func(host, import->name, strlen(import->name), answer, import, NULL));
  context = wasmtime_store_context(wasmtime_store_new(engine, NULL, NULL));
  check(wasmtime_component_linker_instantiate(linker, context, component, &instance));

  val api = CALL(ENGINE, "from-definition", VAL(STRING, .string = TEXT("{ \"chain\": ["
      "{ \"policy\": \"leaky-bucket\", \"limit\": 1, \"per\": \"200ms\" }, { \"policy\": \"concurrency\", \"limit\": 1 }] }")));
  for (int number = 1; number <= 4; number++) {
    val decision = acquire(api), *lease = field(decision, "lease").of.option;
    if (!lease) fail(field(decision, "reason").of.option->of.enumeration);
    printf("call %d waited %d ms\n", number, (int)(field(field(decision, "figures"), "waited").of.u64 / 1000000));
    CALL(ENGINE, "end-lease", *lease, VAL(ENUM, .enumeration = TEXT("success")), NONE);
    CALL(ENGINE, "drop-lease", *lease);
  }
}
