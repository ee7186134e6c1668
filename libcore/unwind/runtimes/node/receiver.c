#include "libcore/unwind/runtimes/node/receiver.h"

enum { MAX_PROTOTYPES = 8, MAX_PROPERTY_WORDS = 1024 };
/* In the caches, for a result of 0. It is no object. */
enum { NONE = 2 };

typedef VEC(uint64_t) word_list;

/* 0 if it is no object, or one that is being moved. */
static uint64_t map_of(struct v8 *v8, uint64_t object)
{
    const uint64_t map = v8_field(v8, object, 0);
    return v8_type_of_map(v8, map) == V8_NO_TYPE ? 0 : map;
}

/* 0 for null, which alone is its own prototype. */
static uint64_t prototype_of(struct v8 *v8, uint64_t object)
{
    const int offset = v8->layout.map.prototype;
    const uint64_t prototype = v8_field(v8, map_of(v8, object), offset);
    return v8_field(v8, map_of(v8, prototype), offset) == prototype ? 0 : prototype;
}

/* 0 if it is no function. Their types follow that of a plain one, and ordinary objects' do not. */
static uint64_t shared_of(struct v8 *v8, uint64_t object)
{
    const int type = v8_type_of_map(v8, v8_field(v8, object, 0));
    const uint64_t shared =
        type >= v8->layout.type.function ? v8_field(v8, object, v8->layout.function_shared) : 0;
    return v8_has_type(v8, shared, v8->layout.type.shared) ? shared : 0;
}

/*
 * The values of its properties are in the object itself, and in an array or a hash table. No key is
 * needed here, so all the words of that are listed alike.
 */
static void list_values(struct v8 *v8, uint64_t object, word_list *values)
{
    const uint64_t store = v8_field(v8, object, v8->layout.object_properties);
    values->count = 0;
    for (int64_t at = v8_first_property(v8, object), end = v8_object_size(v8, object); at < end;
         at += V8_WORD)
        vec_push(values, v8_field(v8, object, at));
    for (int64_t i = 0; i < MIN(v8_array_length(v8, store), MAX_PROPERTY_WORDS); i++)
        vec_push(values, v8_element(v8, store, i));
}

/* A function has its prototype, or once it has made an object, the map of such objects. */
static bool is_constructor_of(struct v8 *v8, uint64_t function, uint64_t prototype)
{
    const struct v8_layout *layout = &v8->layout;
    if (!shared_of(v8, function) || v8_first_property(v8, function) <= layout->function_prototype)
        return false;
    const uint64_t own = v8_field(v8, function, layout->function_prototype);
    return own == prototype || (v8_type_of_map(v8, own) != V8_NO_TYPE &&
                                v8_field(v8, own, layout->map.prototype) == prototype);
}

/* A map has a constructor too, but for an object of a derived class that is the base class. */
static uint64_t find_constructor(struct v8 *v8, uint64_t prototype)
{
    AUTO_VEC word_list values = {0};
    list_values(v8, prototype, &values);
    const uint64_t *found = vec_find(value, &values, is_constructor_of(v8, *value, prototype));
    return found ? shared_of(v8, *found) : 0;
}

static bool is_method_of(struct v8 *v8, uint64_t closure, uint64_t object)
{
    AUTO_VEC word_list values = {0};
    for (size_t i = 0; object && i <= MAX_PROTOTYPES; i++, object = prototype_of(v8, object)) {
        list_values(v8, object, &values);
        if (vec_any(value, &values, *value == closure))
            return !is_constructor_of(v8, closure, object);
    }
    return false;
}

/* The last prototype is Object's, which would tell nothing. */
static uint64_t class_of(struct v8 *v8, uint64_t object)
{
    const uint64_t prototype = prototype_of(v8, object);
    uint64_t *known = &map_put(&v8->recent.constructors, prototype)->number;
    if (!*known)
        *known = (prototype_of(v8, prototype) ? find_constructor(v8, prototype) : 0) ?: NONE;
    return *known == NONE ? 0 : *known;
}

uint64_t v8_receiver_type(struct v8 *v8, uint64_t closure, uint64_t receiver)
{
    const uint64_t map = closure ? map_of(v8, receiver) : 0;
    if (!map)
        return 0;
    /* Functions have their maps in common, so a static method is looked up for each class. */
    const bool is_function = shared_of(v8, receiver);
    uint64_t *known =
        &map_put(&v8->recent.methods, hash_mix(closure, is_function ? receiver : map))->number;
    if (!*known) {
        const uint64_t type = is_function ? shared_of(v8, receiver) : class_of(v8, receiver);
        *known = type && is_method_of(v8, closure, receiver) ? type : NONE;
    }
    return *known == NONE ? 0 : *known;
}
