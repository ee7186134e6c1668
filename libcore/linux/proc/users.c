#include "libcore/linux/proc/users.h"

#include <pwd.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/base/worker.h"

enum { BATCH_SIZE = 64, NAME_SIZE = 256, ENTRY_SIZE = 16384 };
#define COLLECT_TIMEOUT_NS (30 * MILLISECOND_NS)
#define PARSE_TIMEOUT_NS (2 * SECOND_NS)

struct user {
    uid_t uid;
    bool found;
    char name[NAME_SIZE];
};

struct batch {
    size_t count;
    struct user users[BATCH_SIZE];
};

void users_free(struct users *users)
{
    worker_stop(users->lookup);
    map_free(&users->asked);
    vec_free(&users->wanted);
}

void users_want(struct users *users, uid_t uid)
{
    if (!map_put(&users->asked, uid)->number++)
        vec_push(&users->wanted, uid);
}

static void look_up_names(void *data)
{
    struct batch *batch = data;
    for (struct user *user = batch->users; user < batch->users + batch->count; user++) {
        char room[ENTRY_SIZE];
        struct passwd entry, *found = NULL;
        shortage_note(getpwuid_r(user->uid, &entry, room, sizeof room, &found));
        user->found = found;
        text_copy(user->name, sizeof user->name, found ? found->pw_name : "");
    }
}

static bool begin_lookup(struct users *users)
{
    struct batch batch = {.count = MIN(users->wanted.count, BATCH_SIZE)};
    for (size_t i = 0; i < batch.count; i++)
        batch.users[i].uid = users->wanted.items[users->wanted.count - 1 - i];
    users->lookup = batch.count ? worker_call_begin(look_up_names, &batch, sizeof batch) : NULL;
    users->wanted.count -= users->lookup ? batch.count : 0;
    return users->lookup;
}

void users_collect(struct users *users, struct buffer *out)
{
    /* A look-up left over from an earlier call is not waited for again. */
    const int64_t deadline_ns = clock_now_ns() + (users->lookup ? 0 : COLLECT_TIMEOUT_NS);
    struct batch batch;
    while ((users->lookup || begin_lookup(users)) &&
           worker_call_end(users->lookup, &batch, sizeof batch, deadline_ns)) {
        users->lookup = NULL;
        for (const struct user *user = batch.users; user < batch.users + batch.count; user++)
            if (user->found)
                snapshot_add_user(out, user->uid, user->name);
    }
}

static void look_up_id(void *data)
{
    struct user *user = data;
    char room[ENTRY_SIZE];
    struct passwd entry, *found = NULL;
    shortage_note(getpwnam_r(user->name, &entry, room, sizeof room, &found));
    user->found = found;
    user->uid = found ? found->pw_uid : 0;
}

bool users_parse(const char *text, uid_t *uid, struct error *error)
{
    int64_t number;
    struct user user = {0};
    if (parse_integer(text, 0, UINT32_MAX, &number)) {
        *uid = (uid_t)number;
        return true;
    }
    text_copy(user.name, sizeof user.name, text);
    if (!worker_call(look_up_id, &user, sizeof user, PARSE_TIMEOUT_NS))
        return fail(error, ERROR_BLOCKED, "the name service does not answer; give a numeric id");
    *uid = user.uid;
    return user.found ||
           fail(error, ERROR_USAGE, "there is no user '%s'; give a name or a numeric id", text);
}
