/* Every input that fuzzing has found a fault with, again. Its name starts with its target's. */

#include "tests/unit/unit.h"

#include <glob.h>

#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"
#include "tests/fuzz/targets.h"

/* A target aborts, or a sanitizer does, if anything is wrong. */
TEST(no_finding_has_come_back)
{
    AUTO_BUFFER struct buffer pattern = {0};
    AUTO_BUFFER struct buffer input = {0};
    glob_t files;
    buffer_printf(&pattern, "%s/fuzz/findings/*", getenv("TESTS_DIR") ?: "tests");
    assert_int_equal(glob(buffer_text(&pattern), 0, NULL, &files), 0);
    for (char **path = files.gl_pathv; *path; path++) {
        const struct fuzz_target *target = fuzz_target_named(text_base_name(*path));
        assert_non_null(target);
        assert_true(proc_read_all(*path, &input));
        fuzz_run(target, input.data, input.size);
    }
    globfree(&files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_finding_has_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
