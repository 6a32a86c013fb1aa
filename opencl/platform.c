/* Finding devices, describing them, and building the kernels for them. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "session.h"

#include <CL/cl_ext.h>

enum {
    MAX_PLATFORMS = 16,
    MAX_DEVICES = 64,
    NAME_SIZE = 1024,
    GROUPS_PER_GPU_UNIT = 16,
    /* PoCL compiles a kernel a second time for 65,535 threads or more. */
    GROUPS_ON_CPU = 255,
    GROUPS_ON_SIMULATOR = 3
};

extern const char qn_opencl_kernel_text[];

struct qn_opencl_device {
    cl_platform_id platform;
    cl_device_id id;
    cl_context context;
    cl_program program;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static qn_opencl_device devices[MAX_DEVICES];
static int device_count;

/* A query that fails leaves the value as it was. */
#define QUERY(device, what, value) clGetDeviceInfo((device)->id, what, sizeof(value), &(value), NULL)

static bool has_type(const qn_opencl_device *device, cl_device_type wanted) {
    cl_device_type type = 0;
    QUERY(device, CL_DEVICE_TYPE, type);
    return (type & wanted) == wanted;
}

/* No hardware is both. A simulator claims every type, so that any program will pick it. */
static bool is_simulator(const qn_opencl_device *device) {
    return has_type(device, CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU);
}

static bool is_gpu(const qn_opencl_device *device) {
    return has_type(device, CL_DEVICE_TYPE_GPU) && !is_simulator(device);
}

static void add_devices(cl_platform_id platform, bool gpus) {
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count) != CL_SUCCESS) return;
    for (cl_uint i = 0; i < QN_MIN(count, MAX_DEVICES) && device_count < MAX_DEVICES; i++) {
        const qn_opencl_device device = {.platform = platform, .id = ids[i]};
        if (is_gpu(&device) == gpus) devices[device_count++] = device;
    }
}

/* GPUs come first, so that plain "opencl" is one wherever there is one. */
static qn_status find_devices(void) {
    if (device_count > 0) return QN_OK;
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    const cl_int error = clGetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    if (error == CL_PLATFORM_NOT_FOUND_KHR || (error == CL_SUCCESS && count == 0))
        return qn_fail(QN_ERR_DEVICE, "no OpenCL platform is installed: add your GPU's driver, or PoCL for the CPU");
    QN_TRY(qn_opencl_status(error, "listing OpenCL platforms"));
    for (int gpus = 1; gpus >= 0; gpus--)
        for (cl_uint i = 0; i < QN_MIN(count, MAX_PLATFORMS); i++) add_devices(platforms[i], gpus);
    return device_count > 0 ? QN_OK : qn_fail(QN_ERR_DEVICE, "no OpenCL platform has a device");
}

qn_status qn_opencl_count(int *count) {
    pthread_mutex_lock(&lock);
    const qn_status status = find_devices();
    *count = device_count;
    pthread_mutex_unlock(&lock);
    return status;
}

static void describe(qn_gpu_traits *traits, const qn_opencl_device *device) {
    char name[NAME_SIZE] = "", platform_name[NAME_SIZE] = "";
    cl_ulong largest_buffer = 0;
    cl_uint units = 1;
    QUERY(device, CL_DEVICE_NAME, name);
    QUERY(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, largest_buffer);
    QUERY(device, CL_DEVICE_MAX_COMPUTE_UNITS, units);
    clGetPlatformInfo(device->platform, CL_PLATFORM_NAME, sizeof platform_name, platform_name, NULL);
    traits->is_gpu = is_gpu(device);
    snprintf(traits->description, sizeof traits->description, "%.90s (%.40s%s)", name, platform_name,
             traits->is_gpu ? "" : ", not a GPU");
    traits->max_buffer_bytes = (size_t)QN_MIN(largest_buffer, SIZE_MAX);
    traits->is_simulated = traits->separate_buffers = is_simulator(device);
    traits->max_groups = traits->is_gpu ? QN_MAX(units, 1) * GROUPS_PER_GPU_UNIT : GROUPS_ON_CPU;
    traits->best_path = QN_PATH_DOT;
    traits->library = "CLBlast";
    traits->library_buffer_bytes = INT32_MAX * sizeof(float); /* its kernels count floats in an int */
    /* A simulator is there to check our kernels, not CLBlast's. */
    if (traits->is_simulated) {
        traits->max_groups = GROUPS_ON_SIMULATOR;
        traits->library = NULL;
    }
}

static qn_status create_context(qn_opencl_device *device) {
    if (device->context) return QN_OK;
    size_t largest_group = 0;
    cl_bool little_endian = CL_FALSE;
    QUERY(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, largest_group);
    QUERY(device, CL_DEVICE_ENDIAN_LITTLE, little_endian);
    if (largest_group < QN_GROUP)
        return qn_fail(QN_ERR_DEVICE, "the device runs work-groups of %zu at most, not %d", largest_group, QN_GROUP);
    if (!little_endian) return qn_fail(QN_ERR_DEVICE, "the device is not little-endian");
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)device->platform, 0};
    cl_int error = CL_SUCCESS;
    device->context = clCreateContext(properties, 1, &device->id, NULL, NULL, &error);
    return qn_opencl_status(error, "creating a context");
}

qn_status qn_opencl_connect(qn_gpu_session *session, qn_gpu_traits *traits, int index) {
    int count = 0;
    QN_TRY(qn_opencl_count(&count));
    if (index < 0 || index >= count) return qn_fail(QN_ERR_DEVICE, "there is no device %d", index);
    qn_opencl_device *device = session->device = &devices[index];
    pthread_mutex_lock(&lock);
    const qn_status status = create_context(device);
    pthread_mutex_unlock(&lock);
    QN_TRY(status);
    describe(traits, device);
    session->context = device->context;
    cl_int error = CL_SUCCESS;
    session->queue = clCreateCommandQueue(device->context, device->id, 0, &error);
    return qn_opencl_status(error, "creating a queue");
}

static qn_status report_build_log(cl_program program, const qn_opencl_device *device, cl_int error) {
    size_t size = 0;
    clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = qn_alloc(size + 1, 1);
    if (!log) return QN_ERR_NO_MEMORY;
    clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    qn_set_error("the kernels did not build (error %d): %s", (int)error, log);
    qn_free(log);
    return QN_ERR_DEVICE;
}

/* The compiler offers the extension only to OpenCL C 3.0. */
static bool has_dot_product_extension(const qn_opencl_device *device) {
    char version[NAME_SIZE] = "", extensions[16 * NAME_SIZE] = "";
    QUERY(device, CL_DEVICE_VERSION, version);
    QUERY(device, CL_DEVICE_EXTENSIONS, extensions);
    return strstr(version, "OpenCL 3.") && strstr(extensions, "cl_khr_integer_dot_product");
}

/* NVIDIA's compiler has no such extension, but takes inline PTX, which has dp4a from compute capability 6.1 on. */
static bool takes_dp4a(const qn_opencl_device *device) {
    char platform_name[NAME_SIZE] = "";
    cl_uint major = 0, minor = 0;
    clGetPlatformInfo(device->platform, CL_PLATFORM_NAME, sizeof platform_name, platform_name, NULL);
    if (!strstr(platform_name, "NVIDIA")) return false;
    QUERY(device, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, major);
    QUERY(device, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV, minor);
    return 10 * major + minor >= 61;
}

static qn_status build_program(qn_opencl_device *device) {
    if (device->program) return QN_OK;
    cl_device_fp_config floats = 0;
    QUERY(device, CL_DEVICE_SINGLE_FP_CONFIG, floats);
    const bool rounds_correctly = floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    char options[256];
    /* Optimization hides uninitialized reads from a simulator. */
    snprintf(options, sizeof options, "-cl-std=%s -w%s%s%s%s%s", has_dot_product_extension(device) ? "CL3.0" : "CL1.2",
             takes_dp4a(device) ? " -DQN_TAKES_PTX" : "",
             rounds_correctly ? " -cl-fp32-correctly-rounded-divide-sqrt -DQN_ROUNDS_CORRECTLY" : "",
             floats & CL_FP_FMA ? " -DQN_FAST_FMA" : "", is_gpu(device) ? "" : " -DQN_ON_CPU",
             is_simulator(device) ? " -cl-opt-disable -DQN_NO_INLINING" : "");

    const char *text = qn_opencl_kernel_text;
    cl_int error = CL_SUCCESS;
    cl_program program = clCreateProgramWithSource(device->context, 1, &text, NULL, &error);
    QN_TRY(qn_opencl_status(error, "creating the program"));
    error = clBuildProgram(program, 1, &device->id, options, NULL, NULL);
    if (error == CL_SUCCESS) {
        device->program = program;
        return QN_OK;
    }
    const qn_status status = report_build_log(program, device, error);
    clReleaseProgram(program);
    return status;
}

qn_status qn_opencl_create_kernel(cl_kernel *out, qn_opencl_device *device, const char *symbol) {
    pthread_mutex_lock(&lock);
    const qn_status status = build_program(device);
    pthread_mutex_unlock(&lock);
    QN_TRY(status);
    cl_int error = CL_SUCCESS;
    cl_kernel kernel = clCreateKernel(device->program, symbol, &error);
    QN_TRY(qn_opencl_status(error, symbol));
    size_t largest_group = 0;
    clGetKernelWorkGroupInfo(kernel, device->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof largest_group, &largest_group, NULL);
    if (largest_group < QN_GROUP) {
        clReleaseKernel(kernel);
        return qn_fail(QN_ERR_DEVICE, "%s runs in work-groups of %zu at most, not %d", symbol, largest_group, QN_GROUP);
    }
    *out = kernel;
    return QN_OK;
}
