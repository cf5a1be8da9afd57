// Waits after every launch, through Khronos's C++ bindings.
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>

namespace simulation {
struct Stepper {
    cl::CommandQueue queue;
    cl::Kernel kernel;

    void step() {
        queue.enqueueNDRangeKernel(kernel, cl::NullRange, cl::NDRange(1 << 16));
        queue.finish();
    }
};
} // namespace simulation

int main() {
    std::vector<cl::Device> devices;
    cl::Platform::getDefault().getDevices(CL_DEVICE_TYPE_ALL, &devices);
    cl::Context context(devices[0]);
    cl::Program program(context, "kernel", true);
    simulation::Stepper stepper{cl::CommandQueue(context, devices[0]), cl::Kernel(program, "k")};
    stepper.kernel.setArg(0, cl_ulong{20000});
    for (int i = 0; i < 10000; i++)
        stepper.step();
}
