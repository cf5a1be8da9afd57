/* Commands that only order others. They take no device time, so none is timed. */
#include "command.h"

#define BEGIN_MARKER(name)                                                                         \
    BEGIN_COMMAND(name);                                                                           \
    command_consider_timing(&command, NULL)

cl_int wrap_clEnqueueMarkerWithWaitList(cl_command_queue queue, WAITS) {
    BEGIN_MARKER(clEnqueueMarkerWithWaitList);
    cl_int status =
        command.driver->real.clEnqueueMarkerWithWaitList(queue, wait_count, wait_list, event);
    return command_end(&command, status, wait_count, wait_list);
}

cl_int wrap_clEnqueueBarrierWithWaitList(cl_command_queue queue, WAITS) {
    BEGIN_MARKER(clEnqueueBarrierWithWaitList);
    cl_int status =
        command.driver->real.clEnqueueBarrierWithWaitList(queue, wait_count, wait_list, event);
    return command_end(&command, status, wait_count, wait_list);
}

cl_int wrap_clEnqueueMarker(cl_command_queue queue, cl_event *event) {
    BEGIN_MARKER(clEnqueueMarker);
    return command_end(&command, command.driver->real.clEnqueueMarker(queue, event), 0, NULL);
}

cl_int wrap_clEnqueueBarrier(cl_command_queue queue) {
    cl_event *event = NULL;
    BEGIN_MARKER(clEnqueueBarrier);
    return command_end(&command, command.driver->real.clEnqueueBarrier(queue), 0, NULL);
}

cl_int wrap_clEnqueueWaitForEvents(cl_command_queue queue, cl_uint count, const cl_event *list) {
    cl_event *event = NULL;
    BEGIN_MARKER(clEnqueueWaitForEvents);
    cl_int status = command.driver->real.clEnqueueWaitForEvents(queue, count, list);
    return command_end(&command, status, count, list);
}
