/* What the tracers rest on: the table of descriptors, tracefs's formats, mounts, and records. */

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/instruments/files/model/descriptors.h"
#include "libcore/linux/proc/mounts.h"
#include "libcore/linux/tracefs/format.h"
#include "libcore/session/event_batch.h"
#include "libcore/session/replay.h"
#include "tests/unit/unit.h"

static void perform(struct descriptors *view, struct raw_call call)
{
    descriptors_enter(view, call.id, call.arguments);
    descriptors_exit(view, &call);
}

#define CALL(view, name, value, ...)                                                               \
    perform(view, (struct raw_call){.id = {SYS_##name}, .result = (value), __VA_ARGS__})

static const char *path_of(const struct descriptors *view, int fd)
{
    const struct file_name *name = descriptors_get(view, fd);
    return !name ? "unknown" : name->path.deleted ? "deleted" : name->path.text;
}

TEST(descriptors_go_through_dup_fork_and_exec)
{
    static struct name_pool pool;
    struct descriptors parent = descriptors_new(&pool);
    CALL(&parent, openat, 3, .arguments = {0, 0, O_CLOEXEC}, .paths = {{"/a"}});
    CALL(&parent, dup3, 4, .arguments = {3, 4});
    CALL(&parent, chdir, 0, .paths = {{"/home"}});
    struct descriptors child = descriptors_inherit(&parent, 0);
    struct descriptors thread = descriptors_inherit(&parent, CLONE_FILES | CLONE_FS);
    CALL(&child, execve, 0);
    CALL(&thread, close, 0, .arguments = {4});
    CALL(&thread, fchdir, 0);
    assert_string_equal(path_of(&child, 3), "unknown");
    assert_string_equal(path_of(&child, 4), "/a");
    assert_string_equal(path_of(&child, AT_FDCWD), "/home");
    assert_string_equal(path_of(&parent, 3), "/a");
    assert_string_equal(path_of(&parent, 4), "unknown");
    assert_string_equal(path_of(&parent, AT_FDCWD), "unknown");
    descriptors_free(&parent);
    descriptors_free(&child);
    descriptors_free(&thread);
    assert_int_equal(pool.by_text.count + pool.counts.count, 0);
}

TEST(names_follow_renames_and_removals)
{
    static struct name_pool pool;
    struct descriptors view = descriptors_new(&pool);
    static const char *const paths[] = {"/d/x", "/dd", "/new", "/one", "/two"};
    for (int fd = 0; fd < (int)COUNT_OF(paths); fd++)
        CALL(&view, openat, fd, .paths = {{paths[fd]}});
    CALL(&view, renameat, 0, .paths = {{"/d"}, {"/e"}});
    CALL(&view, renameat, 0, .paths = {{"/dd"}, {"/new"}});
    CALL(&view, renameat2, 0, .arguments = {[4] = RENAME_EXCHANGE}, .paths = {{"/one"}, {"/two"}});
    CALL(&view, unlinkat, -1, .paths = {{"/e/x"}});
    static const char *const moved[] = {"/e/x", "/new", "deleted", "/two", "/one"};
    for (int fd = 0; fd < (int)COUNT_OF(moved); fd++)
        assert_string_equal(path_of(&view, fd), moved[fd]);
    descriptors_free(&view);
}

/* Beside it runs the truth, which also has descriptors that no call tells of, as pipes do not. */
TEST(a_descriptor_is_right_or_unknown)
{
    enum { FDS = 8 };
    static const char *const files[] = {"/a", "/b", "/c"};
    static struct name_pool pool;
    struct descriptors view = descriptors_new(&pool);
    const char *truth[FDS] = {0};
    bool closes[FDS] = {0};
    size_t known = 0;
    for (int round = 0; round < 20000; round++) {
        const uint64_t fd = random_below(FDS), other = random_below(FDS), step = random_below(6);
        if (step < 2 && !truth[fd]) {
            truth[fd] = step ? files[random_below(COUNT_OF(files))] : "pipe";
            closes[fd] = random_below(2);
            if (step)
                CALL(&view, openat, (int64_t)fd, .arguments = {0, 0, closes[fd] ? O_CLOEXEC : 0},
                     .paths = {{truth[fd]}});
        } else if (step == 2) {
            CALL(&view, close, 0, .arguments = {fd});
            truth[fd] = NULL;
        } else if (step == 3 && truth[fd] && fd != other) {
            CALL(&view, dup3, (int64_t)other, .arguments = {fd, other, 0});
            truth[other] = truth[fd];
            closes[other] = false;
        } else if (step == 4 && truth[fd]) {
            CALL(&view, fcntl, 0, .arguments = {fd, F_SETFD, closes[fd] = other % 2});
        } else if (step == 5 && other == 0) {
            CALL(&view, execve, 0);
            for (size_t i = 0; i < FDS; i++)
                truth[i] = closes[i] ? NULL : truth[i];
        }
        const bool has_name = truth[fd] && *truth[fd] == '/';
        assert_string_equal(path_of(&view, (int)fd), has_name ? truth[fd] : "unknown");
        known += has_name;
    }
    assert_true(known > 1000);
    descriptors_free(&view);
}

TEST(fields_are_read_where_their_format_says)
{
    CLEANUP(trace_format_free) struct trace_format format = {0};
    assert_true(trace_format_parse(
        &format, "name: demo\nID: 77\nformat:\n"
                 "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
                 "\tfield:short small;\toffset:2;\tsize:2;\tsigned:1;\n"
                 "\tfield:__data_loc char[] text;\toffset:4;\tsize:4;\tsigned:0;\n\n"
                 "print fmt: \"%d\", some_macro(REC->small)\n"));
    struct trace_data data = {"\x4d\0\xfe\xff\x08\0\x03\0ab", 11};
    AUTO_FREE char *text = trace_data_text(&data, trace_format_field(&format, "text"));
    assert_int_equal(trace_data_id(&data), format.id);
    assert_int_equal(trace_data_number(&data, trace_format_field(&format, "small")), -2);
    assert_int_equal(trace_data_number(&data, trace_format_field(&format, "missing")), 0);
    assert_string_equal(text, "ab");
    data.size = 10;
    assert_null(trace_data_text(&data, trace_format_field(&format, "text")));
}

TEST(a_path_in_a_file_system_is_placed_by_a_mount_that_shows_it)
{
    static const char mounts[] = "1 0 8:1 /@home /home rw - btrfs a rw\n"
                                 "2 0 8:1 /@ / rw - btrfs a rw\n"
                                 "3 0 8:2 / /my\\040disk rw - ext4 b rw\n";
    static const struct {
        unsigned minor;
        const char *path, *placed;
    } cases[] = {{1, "/@home/a", "/home/a"},
                 {1, "/@/etc", "/etc"},
                 {2, "/x", "/my disk/x"},
                 {1, "/@homely", NULL},
                 {3, "/x", NULL}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer path = {0};
        buffer_add_text(&path, cases[i].path);
        assert_int_equal(mounts_add_prefix(mounts, makedev(8, cases[i].minor), &path),
                         cases[i].placed != NULL);
        assert_string_equal(buffer_text(&path), cases[i].placed ?: cases[i].path);
    }
}

static void write_again(void *out, const struct event *event)
{
    AUTO_BUFFER struct buffer scratch = {0};
    event_write(out, &scratch, event);
}

/* Reads records into events, and writes those as records. False if one is damaged. */
static bool rewrite(const struct buffer *records, struct buffer *out)
{
    CLEANUP(event_reader_free) struct event_reader reader = {0};
    struct bytes bytes = bytes_of(records->data, records->size);
    out->size = 0;
    for (struct record record; bytes.next < bytes.end;)
        if (!recording_take_record(&bytes, &record) ||
            !event_read(&reader, &record, (struct event_sink){write_again, out}))
            return false;
    return true;
}

static void write_examples(struct buffer *out)
{
    const struct named_frame frames[] = {{"main", "a", "a.c", 16, 3},
                                         {.offset = -1, .line = -1, .guessed = true}};
    const struct call_totals totals = {"read", true, 3, .failures[2] = 1, .latency.buckets[40] = 3};
    const struct thread_call thread = {1, 2, "a", 3, "read", "/a"};
    struct file_call call = file_call_unknown;
    call.result = INT64_MIN;
    call.time_ns = INT64_MAX;
    call.paths[1] = (struct call_path){"/a\n\xff", "", true};
    call.frames = frames;
    call.depth = COUNT_OF(frames);
    write_again(out, &(struct event){EVENT_READY, 5, .label = {1, "bpf", "all"}});
    write_again(out, &(struct event){EVENT_CALL, .call = &call});
    write_again(out, &(struct event){EVENT_TOTALS, .syscall_totals = &(struct syscall_totals){
                                                       1, 2, &totals, &thread, 1, 1}});
    write_again(out, &(struct event){EVENT_LOST, .count = 9});
    write_again(out, &(struct event){EVENT_NOTICE, .text = "note"});
    write_again(out, &(struct event){EVENT_SNAPSHOT, .snapshot = {"raw", 3}});
    write_again(out, &(struct event){EVENT_STACK, .stack = {(int64_t[]){0, 7}, 2}});
    write_again(out, &(struct event){EVENT_END, .error = &(struct error){ERROR_DENIED, "no"}});
}

TEST(events_come_back_from_their_records_and_damage_does_no_harm)
{
    AUTO_BUFFER struct buffer records = {0};
    AUTO_BUFFER struct buffer mangled = {0};
    AUTO_BUFFER struct buffer once = {0};
    AUTO_BUFFER struct buffer twice = {0};
    write_examples(&records);
    assert_true(rewrite(&records, &once));
    assert_int_equal(once.size, records.size);
    assert_memory_equal(once.data, records.data, records.size);

    size_t refused = 0;
    for (int round = 0; round < 20000; round++) {
        mangle(&mangled, records.data, records.size);
        refused += !rewrite(&mangled, &once);
        assert_true(rewrite(&once, &twice));
        assert_int_equal(twice.size, once.size);
    }
    assert_true(refused > 1000);
}

TEST(a_batch_needs_nothing_that_its_events_borrowed)
{
    CLEANUP(event_batch_free) struct event_batch batch = {0};
    CLEANUP(event_reader_free) struct event_reader reader = {0};
    AUTO_BUFFER struct buffer records = {0};
    AUTO_BUFFER struct buffer borrowed = {0};
    AUTO_BUFFER struct buffer out = {0};
    write_examples(&records);
    write_examples(&borrowed);
    struct bytes bytes = bytes_of(borrowed.data, borrowed.size);
    for (struct record record; recording_take_record(&bytes, &record);)
        assert_true(event_read(&reader, &record, (struct event_sink){event_batch_add, &batch}));
    memset(borrowed.data, 'x', borrowed.size);
    for (size_t i = 0; i < MAX_LISTS; i++)
        if (reader.lists[i].data)
            memset(reader.lists[i].data, 0, reader.lists[i].capacity);
    event_batch_send(&batch, (struct event_sink){write_again, &out});
    assert_int_equal(out.size, records.size);
    assert_memory_equal(out.data, records.data, records.size);

    int fd = fd_of_bytes("x", 1);
    event_batch_add(
        &batch, &(struct event){EVENT_MODULE,
                                .module = &(struct module){.path = "a", .fd = fd, .debug_fd = -1}});
    close_fd(&fd);
    const int copy = batch.events.items[batch.events.count - 1].module->fd;
    assert_int_equal(lseek(copy, 0, SEEK_END), 1);
    event_batch_free(&batch);
    assert_int_equal(lseek(copy, 0, SEEK_END), -1);
}

TEST(fields_and_records_of_a_later_release_are_skipped)
{
    AUTO_BUFFER struct buffer records = {0};
    AUTO_BUFFER struct buffer out = {0};
    recording_add_record(&records, 99, "?", 1);
    recording_add_record(&records, EVENT_MODULE, "?", 1);
    recording_add_record(&records, EVENT_LOST, "\x09\x06\x7d\x01\x7e\x01x", 7);
    assert_true(rewrite(&records, &out));
    assert_int_equal(out.size, 4);
    assert_memory_equal(out.data, "\x06\x02\x09\x06", 4);
}

static void quit_at_end(void *loop, const struct event *event)
{
    if (event->kind == EVENT_END)
        loop_quit(loop);
}

TEST(a_replay_follows_the_size_of_a_file_that_grows)
{
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_BUFFER struct buffer path = {0};
    recording_add_header(&bytes);
    AUTO_CLOSE int fd = fd_of_bytes(bytes.data, bytes.size);
    const struct source_request request = {.replay_path =
                                               buffer_format(&path, "/proc/self/fd/%d", fd)};
    struct loop *loop = loop_new();
    struct source *source =
        replay_source.open(&replay_source, loop, &request, NULL,
                           (struct event_sink){quit_at_end, loop}, &(struct error){0});
    assert_non_null(source);
    assert_int_equal(replay_status(source)->size, bytes.size);
    assert_int_equal(write(fd, "more", 4), 4);
    loop_run(loop);
    assert_int_equal(replay_status(source)->size, bytes.size + 4);
    replay_source.close(source);
    loop_free(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(descriptors_go_through_dup_fork_and_exec),
        cmocka_unit_test(names_follow_renames_and_removals),
        cmocka_unit_test(a_descriptor_is_right_or_unknown),
        cmocka_unit_test(fields_are_read_where_their_format_says),
        cmocka_unit_test(a_path_in_a_file_system_is_placed_by_a_mount_that_shows_it),
        cmocka_unit_test(events_come_back_from_their_records_and_damage_does_no_harm),
        cmocka_unit_test(a_batch_needs_nothing_that_its_events_borrowed),
        cmocka_unit_test(fields_and_records_of_a_later_release_are_skipped),
        cmocka_unit_test(a_replay_follows_the_size_of_a_file_that_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
