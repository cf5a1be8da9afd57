/* Compiles only if what the recorder takes for NVIDIA's interfaces is what their headers say. */
#include <cupti.h>
#include <nvtx3/nvToolsExt.h>

#include "cuda/abi.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours);
#define FIELD(ours, field, theirs, their_field)                                                    \
    SAME(offsetof(struct ours, field), offsetof(theirs, their_field))                              \
    SAME(sizeof((struct ours *)0)->field, sizeof((theirs *)0)->their_field)
#define PLACE(ours, field, theirs, their_field)                                                    \
    SAME(offsetof(struct ours, field), offsetof(theirs, their_field))

_Static_assert(CUPTI_API_VERSION >= OLDEST_CUPTI && CUPTI_API_VERSION < FIRST_UNKNOWN_CUPTI, "");
SAME(RESULT_DEINITIALIZED, CUDA_ERROR_DEINITIALIZED)
SAME(RESULT_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY)
SAME(RESULT_NOT_READY, CUDA_ERROR_NOT_READY)
SAME(RESULT_CAPTURE_SPOILED, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
SAME(RESULT_CAPTURE_UNJOINED, CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
SAME(RESULT_NO_CUPTI, CUPTI_ERROR_NOT_INITIALIZED)
SAME(RESULT_HAS_SUBSCRIBER, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
SAME(STREAM_LEGACY, CU_STREAM_LEGACY)
SAME(STREAM_PER_THREAD, CU_STREAM_PER_THREAD)
SAME(MEMORY_HOST, CU_MEMORYTYPE_HOST)
SAME(MEMORY_UNIFIED, CU_MEMORYTYPE_UNIFIED)
SAME(POINTER_BUFFER_ID, CU_POINTER_ATTRIBUTE_BUFFER_ID)
SAME(POINTER_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
SAME(DEVICE_LARGEST_BLOCK, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
SAME(DEVICE_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
SAME(DEVICE_INTEGRATED, CU_DEVICE_ATTRIBUTE_INTEGRATED)
SAME(DEVICE_PCI_BUS, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)
SAME(DEVICE_PCI_SLOT, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)
SAME(DEVICE_PCI_DOMAIN, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)
SAME(DOMAIN_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API)
SAME(DOMAIN_RESOURCE, CUPTI_CB_DOMAIN_RESOURCE)
SAME(RESOURCE_INIT_FINISHED, CUPTI_CBID_RESOURCE_CU_INIT_FINISHED)
SAME(RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_LOADED)
SAME(DEVICE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
SAME(DEVICE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
FIELD(module_callback, module, CUpti_ResourceData, resourceDescriptor)
FIELD(cubin, size, CUpti_ModuleResourceData, cubinSize)
FIELD(cubin, image, CUpti_ModuleResourceData, pCubin)
SAME(SITE_ENTER, CUPTI_API_ENTER)
SAME(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)
SAME(ACTIVITY_COPY, CUPTI_ACTIVITY_KIND_MEMCPY)
SAME(ACTIVITY_FILL, CUPTI_ACTIVITY_KIND_MEMSET)
SAME(ACTIVITY_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
SAME(ACTIVITY_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2)
SAME(COPY_HOST_TO_DEVICE, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD)
SAME(COPY_DEVICE_TO_HOST, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH)

FIELD(callback, site, CUpti_CallbackData, callbackSite)
FIELD(callback, parameters, CUpti_CallbackData, functionParams)
FIELD(callback, result, CUpti_CallbackData, functionReturnValue)
FIELD(callback, symbol, CUpti_CallbackData, symbolName)
FIELD(callback, context, CUpti_CallbackData, context)
FIELD(callback, correlation, CUpti_CallbackData, correlationId)

PLACE(launch_sizes, block, CUlaunchConfig, blockDimX)
FIELD(launch_sizes, stream, CUlaunchConfig, hStream)
SAME(8, offsetof(cuLaunchKernel_params, gridDimX))
SAME(20, offsetof(cuLaunchCooperativeKernel_params, blockDimX))
SAME(8, offsetof(cuLaunchKernelEx_params, f))
SAME(8, offsetof(cuStreamWaitEvent_params, hEvent))
SAME(16, offsetof(cuMemAllocPitch_v2_params, WidthInBytes))

#define COPY_ENDS(ours, theirs)                                                                    \
    FIELD(ours, from.type, theirs, srcMemoryType)                                                  \
    FIELD(ours, from.host, theirs, srcHost)                                                        \
    FIELD(ours, from.device, theirs, srcDevice)                                                    \
    FIELD(ours, to.type, theirs, dstMemoryType)                                                    \
    FIELD(ours, to.host, theirs, dstHost)                                                          \
    FIELD(ours, to.device, theirs, dstDevice)                                                      \
    FIELD(ours, width, theirs, WidthInBytes)                                                       \
    FIELD(ours, height, theirs, Height)
COPY_ENDS(copy_2d, CUDA_MEMCPY2D)
COPY_ENDS(copy_3d, CUDA_MEMCPY3D)
FIELD(copy_3d, depth, CUDA_MEMCPY3D, Depth)
COPY_ENDS(copy_3d, CUDA_MEMCPY3D_PEER)
FIELD(copy_3d, depth, CUDA_MEMCPY3D_PEER, Depth)
SAME(16, offsetof(cuMemcpyHtoA_v2_params, srcHost))
SAME(32, offsetof(cuMemsetD2D8Async_params, Height))

SAME(sizeof(struct array_descriptor), sizeof(CUDA_ARRAY3D_DESCRIPTOR))
FIELD(array_descriptor, format, CUDA_ARRAY3D_DESCRIPTOR, Format)
FIELD(array_descriptor, channels, CUDA_ARRAY3D_DESCRIPTOR, NumChannels)
SAME(FORMAT_U16, CU_AD_FORMAT_UNSIGNED_INT16)
SAME(FORMAT_U32, CU_AD_FORMAT_UNSIGNED_INT32)
SAME(FORMAT_S16, CU_AD_FORMAT_SIGNED_INT16)
SAME(FORMAT_S32, CU_AD_FORMAT_SIGNED_INT32)
SAME(FORMAT_HALF, CU_AD_FORMAT_HALF)
SAME(FORMAT_FLOAT, CU_AD_FORMAT_FLOAT)
#if CUDA_VERSION >= 13000
SAME(OPERAND_ARRAY, CU_MEMCPY_OPERAND_TYPE_ARRAY)
SAME(sizeof(struct batch_copy_3d), sizeof(CUDA_MEMCPY3D_BATCH_OP))
FIELD(batch_copy_3d, from.type, CUDA_MEMCPY3D_BATCH_OP, src.type)
FIELD(batch_copy_3d, from.address, CUDA_MEMCPY3D_BATCH_OP, src.op.array.array)
FIELD(batch_copy_3d, to.address, CUDA_MEMCPY3D_BATCH_OP, dst.op.ptr.ptr)
FIELD(batch_copy_3d, width, CUDA_MEMCPY3D_BATCH_OP, extent.width)
FIELD(batch_copy_3d, depth, CUDA_MEMCPY3D_BATCH_OP, extent.depth)
SAME(8, offsetof(cuMemcpy3DBatchAsync_v2_params, opList))
SAME(8, offsetof(cuMemcpyBatchAsync_v2_params, srcs))
SAME(24, offsetof(cuMemcpyBatchAsync_v2_params, count))
SAME(16, offsetof(cuMemPrefetchBatchAsync_params, count))
#endif

/* The test gives the newest version of each record that the headers have. */
FIELD(kernel_activity, start, KERNEL_RECORD, start)
FIELD(kernel_activity, end, KERNEL_RECORD, end)
FIELD(kernel_activity, device, KERNEL_RECORD, deviceId)
PLACE(kernel_activity, grid, KERNEL_RECORD, gridX)
PLACE(kernel_activity, block, KERNEL_RECORD, blockX)
FIELD(kernel_activity, correlation, KERNEL_RECORD, correlationId)
FIELD(kernel_activity, registers, KERNEL_RECORD, registersPerThread)
FIELD(kernel_activity, static_shared, KERNEL_RECORD, staticSharedMemory)
FIELD(kernel_activity, dynamic_shared, KERNEL_RECORD, dynamicSharedMemory)
FIELD(kernel_activity, name, KERNEL_RECORD, name)
FIELD(kernel_activity, graph_node, KERNEL_RECORD, graphNodeId)
#define TRANSFER(ours, theirs)                                                                     \
    FIELD(transfer_activity, bytes, theirs, bytes)                                                 \
    FIELD(transfer_activity, start, theirs, start)                                                 \
    FIELD(transfer_activity, end, theirs, end)                                                     \
    FIELD(transfer_activity, device, theirs, deviceId)                                             \
    FIELD(ours, correlation, theirs, correlationId)                                                \
    FIELD(ours, graph_node, theirs, graphNodeId)
TRANSFER(copy_activity, COPY_RECORD)
TRANSFER(copy_activity, FILL_RECORD)
TRANSFER(peer_copy_activity, PEER_RECORD)
FIELD(transfer_activity, direction, COPY_RECORD, copyKind)

SAME(NVTX_CALLBACKS, NVTX_ETID_CALLBACKS)
SAME(NVTX_CORE, NVTX_CB_MODULE_CORE)
SAME(NVTX_DOMAINS, NVTX_CB_MODULE_CORE2)
SAME(NVTX_PUSH_EX, NVTX_CBID_CORE_RangePushEx)
SAME(NVTX_PUSH, NVTX_CBID_CORE_RangePushA)
SAME(NVTX_PUSH_WIDE, NVTX_CBID_CORE_RangePushW)
SAME(NVTX_POP, NVTX_CBID_CORE_RangePop)
SAME(NVTX_DOMAIN_PUSH, NVTX_CBID_CORE2_DomainRangePushEx)
SAME(NVTX_DOMAIN_POP, NVTX_CBID_CORE2_DomainRangePop)
SAME(NVTX_REGISTER_STRING, NVTX_CBID_CORE2_DomainRegisterStringA)
SAME(NVTX_TEXT, NVTX_MESSAGE_TYPE_ASCII)
SAME(NVTX_REGISTERED, NVTX_MESSAGE_TYPE_REGISTERED)
FIELD(nvtx_event, message_type, nvtxEventAttributes_t, messageType)
FIELD(nvtx_event, message, nvtxEventAttributes_t, message)
FIELD(nvtx_callbacks, table_of, NvtxExportTableCallbacks, GetModuleFunctionTable)
