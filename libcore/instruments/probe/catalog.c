#include "libcore/instruments/probe/operand.h"
#include "libcore/instruments/probe/search.h"
#include "libcore/linux/arch.h"

void catalog_request_free(struct catalog_request *request)
{
    vec_free(&request->descriptors);
    process_labels_free(&request->processes);
    free(request->program);
    *request = (struct catalog_request){0};
}

void catalog_free(void *catalog)
{
    if (catalog)
        probe_set_free(&((struct catalog *)catalog)->set);
    free(catalog);
}

const char *search_text(struct search *search, const char *text)
{
    return intern_text(&search->set->texts, text);
}

bool search_is_over_limit(const struct search *search)
{
    return !search->request->is_listing && search->set->probes.count > MAX_PROBES;
}

struct probe *search_add(struct search *search, uint64_t identity, struct probe probe)
{
    struct probe_set *set = search->set;
    search->matches++;
    if (search_is_over_limit(search))
        return NULL;
    uint64_t *index = &map_put(&search->indexes, hash_mix(probe.provider, identity))->number;
    if (*index) {
        set->probes.items[*index - 1].wants_entry |= probe.wants_entry;
        set->probes.items[*index - 1].wants_return |= probe.wants_return;
        return NULL;
    }
    probe.module = search_text(search, probe.module ?: "");
    probe.function = search_text(search, probe.function ?: "");
    probe.point = search_text(search, probe.point);
    probe.first_argument = (uint32_t)set->arguments.count;
    *index = set->probes.count + 1;
    return vec_push(&set->probes, probe);
}

bool search_add_argument(struct search *search, struct probe_argument argument)
{
    struct probe *probe = &search->set->probes.items[search->set->probes.count - 1];
    if (probe->argument_count == MAX_PROBE_ARGUMENTS)
        return false;
    argument.name = search_text(search, argument.name);
    argument.type = search_text(search, argument.type);
    vec_push(&search->set->arguments, argument);
    probe->argument_count++;
    return true;
}

struct site *search_add_site(struct search *search, struct site site)
{
    struct probe_set *set = search->set;
    set->sites.count *= !search->request->is_listing;
    site.probe = (uint32_t)set->probes.count - 1;
    return vec_push(&set->sites, site);
}

struct site *search_add_entry(struct search *search, const char *list, enum fetch_text text)
{
    struct site site = {.is_entry = true, .plan.link = operand_parse(arch_convention.link)};
    char operand[16];
    for (size_t i = 0; operand_next(&list, operand, sizeof operand); i++) {
        search_add_argument(search, (struct probe_argument){0});
        site.plan.arguments[i] = operand_parse(operand);
        site.plan.arguments[i].text = text;
    }
    return search_add_site(search, site);
}

/* A provider that cannot be had is passed over, unless it was asked for by name. */
static bool search_providers(struct search *search, struct error *error)
{
    static provider_search *const providers[PROVIDERS] = {search_syscalls,  search_tracepoints,
                                                          search_functions, search_static_probes,
                                                          search_kernel,    search_timer};
    for (enum provider provider = 0; provider < PROVIDERS; provider++) {
        struct error reason;
        if (!descriptor_matches(search->descriptor, IN_PROVIDER, provider_names[provider]) ||
            providers[provider](search, &reason))
            continue;
        if (reason.kind == ERROR_BLOCKED ||
            strcmp(search->descriptor->parts[IN_PROVIDER], provider_names[provider]) == 0)
            return fail(error, reason.kind, "%s", reason.text);
    }
    return true;
}

static bool search_for(struct search *search, struct descriptor *descriptor, struct error *error)
{
    search->descriptor = descriptor;
    search->matches = 0;
    if (!search_providers(search, error))
        return false;
    if (!search->matches && search->programs.failure.kind)
        return fail(error, ERROR_BLOCKED, "%s", search->programs.failure.text);
    if (!search->matches) {
        descriptor->seeks_near = true;
        return search_providers(search, error) && descriptor_fail(descriptor, error);
    }
    const size_t slow_probes =
        vec_sum(probe, &search->set->probes,
                probe->provider == PROVIDER_KERNEL || probe->provider == PROVIDER_TRACEPOINT);
    const bool is_slow = !search->request->is_listing && slow_probes > MAX_KERNEL_PROBES;
    return !(is_slow || search_is_over_limit(search)) ||
           fail(error, ERROR_FAILED,
                "'%.200s' matches too much: a run can probe %d %s; narrow it, with the help of -l",
                descriptor->text, is_slow ? MAX_KERNEL_PROBES : MAX_PROBES,
                is_slow ? "tracepoints and functions of the kernel's" : "functions and points");
}

static bool search_all(struct search *search, struct error *error)
{
    const struct probe_set *set = search->set;
    vec_each (descriptor, &search->request->descriptors)
        if (!search_for(search, descriptor, error))
            return false;
    if (!search->request->is_listing)
        search_find_sites(search);
    if (!vec_any(probe, &set->probes, probe->wants_entry || probe->wants_return))
        return fail(error, ERROR_FAILED, "%.200s cannot be probed: %s%s",
                    set->omissions.items->function, set->omissions.items->reason,
                    set->omissions.count > 1 ? "; nor can the others that match" : "");
    if (set->sites.count > MAX_SITES)
        return fail(error, ERROR_FAILED, "those probes are at more than %d places; narrow them",
                    MAX_SITES);
    if (search->request->calibrates)
        search_add_calibration(search);
    return true;
}

struct catalog_job {
    struct catalog_request request;
    struct search search;
    bool has_found_probes;
};

static void *perform(void *state, UNUSED const void *request)
{
    struct catalog_job *job = state;
    struct search *search = &job->search;
    struct catalog *catalog = alloc_zeroed(1, sizeof *catalog);
    struct error error;
    search->set = &catalog->set;
    if (job->has_found_probes) {
        vec_each (match, &search->matched_files)
            search_inlined_calls(search, *match);
        return catalog;
    }
    if (!search_all(search, &error))
        catalog->error = error;
    if (search->has_tracefs)
        tracefs_close(&search->tracefs);
    job->has_found_probes = true;
    return catalog;
}

static void free_state(void *state)
{
    struct catalog_job *job = state;
    programs_free(&job->search.programs);
    vec_free(&job->search.matched_files);
    map_free(&job->search.indexes);
    catalog_request_free(&job->request);
    free(job);
}

struct job *catalog_start(struct loop *loop, struct catalog_request *request,
                          void (*receive)(void *owner, void *catalog), void *owner)
{
    static const struct job_kind kind = {
        .perform = perform, .free_state = free_state, .free_result = catalog_free};
    struct catalog_job *job = NEW(struct catalog_job, .request = *request);
    job->search.request = &job->request;
    programs_init(&job->search.programs);
    *request = (struct catalog_request){0};
    return job_start(loop, &kind, job, receive, owner);
}
