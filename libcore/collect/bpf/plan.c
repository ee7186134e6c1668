#include "libcore/collect/bpf/plan.h"

struct wire_plan bpf_plan_for(struct syscall_id id)
{
    static const struct wire_operand none = {WIRE_NO_ARGUMENT, WIRE_NO_ARGUMENT, false};
    const struct syscall *call = syscall_find(id);
    /* A call that we do not know may be a file call, so it is shown by its number. */
    struct wire_plan plan = {!call->name || *call->signature, WIRE_NO_ARGUMENT, {none, none}};

    size_t filled = 0;
    for (__u8 position = 0; call->signature[position] && filled < WIRE_OPERANDS; position++) {
        switch (call->signature[position]) {
        case ARGUMENT_FD:
            plan.operands[filled++].fd = position;
            break;
        case ARGUMENT_DIRECTORY_FD:
            plan.operands[filled].fd = position;
            break;
        case ARGUMENT_PATH:
            plan.operands[filled++].path = position;
            break;
        case ARGUMENT_LINK_TEXT:
            plan.operands[1] = (struct wire_operand){WIRE_NO_ARGUMENT, position, true};
            break;
        case ARGUMENT_MAP_FLAGS:
            plan.map_flags = position;
            break;
        default:
            break;
        }
    }
    return plan;
}
