#include "session.h"

#define NAMED(error)                                                                                                   \
    { error, #error }

/* The errors that a correct program can meet. */
static const struct {
    cl_int error;
    const char *name;
} names[] = {
    NAMED(CL_DEVICE_NOT_AVAILABLE),
    NAMED(CL_COMPILER_NOT_AVAILABLE),
    NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
    NAMED(CL_OUT_OF_RESOURCES),
    NAMED(CL_OUT_OF_HOST_MEMORY),
    NAMED(CL_BUILD_PROGRAM_FAILURE),
    NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
    NAMED(CL_INVALID_COMMAND_QUEUE),
    NAMED(CL_INVALID_WORK_GROUP_SIZE),
    NAMED(CL_INVALID_BUFFER_SIZE),
};

void qn_opencl_set_error(cl_int error, const char *doing) {
    const char *name = "error";
    for (int i = 0; i < QN_COUNTOF(names); i++)
        if (names[i].error == error) name = names[i].name;
    qn_set_error("%s: %s %d", doing, name, (int)error);
}
