// Oversleeps after each launch.
use std::{ffi::c_void, ptr::null, thread, time::Duration};

type Any = *const c_void;

#[link(name = "OpenCL")]
extern "C" {
    fn clGetPlatformIDs(room: u32, found: &mut Any, count: Any) -> i32;
    fn clGetDeviceIDs(platform: Any, kind: u64, room: u32, found: &mut Any, count: Any) -> i32;
    fn clCreateContext(list: Any, count: u32, device: &Any, f: Any, data: Any, status: Any) -> Any;
    fn clCreateCommandQueue(context: Any, device: Any, flags: u64, status: Any) -> Any;
    fn clCreateProgramWithSource(context: Any, n: u32, text: &*const u8, l: Any, s: Any) -> Any;
    fn clCreateKernel(program: Any, name: *const u8, status: Any) -> Any;
    fn clEnqueueNDRangeKernel(
        queue: Any, kernel: Any, dimensions: u32, offset: Any, global: &usize, local: Any,
        wait_count: u32, waits: Any, event: Any,
    ) -> i32;
    fn clFinish(queue: Any) -> i32;
}

unsafe fn run_batch(queue: Any, kernel: Any) {
    clEnqueueNDRangeKernel(queue, kernel, 1, null(), &1024, null(), 0, null(), null());
    thread::sleep(Duration::from_millis(10));
    clFinish(queue);
}

fn main() {
    let (mut platform, mut device, name) = (null(), null(), b"k\0".as_ptr());
    unsafe {
        clGetPlatformIDs(1, &mut platform, null());
        clGetDeviceIDs(platform, 4, 1, &mut device, null());
        let context = clCreateContext(null(), 1, &device, null(), null(), null());
        let queue = clCreateCommandQueue(context, device, 0, null());
        let program = clCreateProgramWithSource(context, 1, &name, null(), null());
        let kernel = clCreateKernel(program, name, null());
        for _ in 0..30 {
            run_batch(queue, kernel);
        }
    }
}
