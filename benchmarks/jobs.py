"""The Python jobs of overhead.py. For each number on stdin, a job takes as many steps and prints
the time of one. It keeps its files in the working folder."""

import atexit
import ctypes
import os
import re
import select
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

Job = Callable[[int], float]


def timed(steps: Callable[[int], object]) -> Job:
    def job(count: int) -> float:
        start = time.perf_counter()
        steps(count)
        return (time.perf_counter() - start) / count

    return job


def openmm() -> Job:
    from openmm_job import start_up

    context, stepper = start_up(Path("box.json"), "OpenCL")
    return timed(lambda count: (stepper.step(count), context.getState(positions=True)))


def write_llama(path: Path, layers: int, width: int = 4096, hidden: int = 11008) -> None:
    """Layers of Llama 7B's size, with random Q4_0 weights."""
    import gguf
    import numpy as np

    tokens = [b"<unk>", b"<s>", b"</s>", *(b"<0x%02X>" % byte for byte in range(256))]
    writer, random = gguf.GGUFWriter(path, "llama"), np.random.default_rng(1)
    writer.add_context_length(128)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(hidden)
    writer.add_head_count(32)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([2, 3, 3] + [6] * 256)
    matrices = dict.fromkeys(("token_embd", "output"), (len(tokens), width))
    norms = ["output_norm"]
    for layer in range(layers):
        parts = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (width, width))
        parts |= dict.fromkeys(("ffn_gate", "ffn_up"), (hidden, width))
        parts |= {"ffn_down": (width, hidden)}
        matrices |= {f"blk.{layer}.{name}": shape for name, shape in parts.items()}
        norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    for name, (rows, columns) in matrices.items():
        blocks = random.integers(0, 256, (rows, columns // 32, 18), np.uint8)
        blocks[..., :2] = np.array([0.002], np.float16).view(np.uint8)  # each block's scale
        kind = gguf.GGMLQuantizationType.Q4_0
        writer.add_tensor(f"{name}.weight", blocks.reshape(rows, -1), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama() -> Job:
    """A step is a token, with every layer offloaded."""
    import llama_cpp

    if not (path := Path("model.gguf")).exists():
        write_llama(path, 8)
    threads = {"n_threads": 4, "n_threads_batch": 4}
    model = llama_cpp.Llama(str(path), n_gpu_layers=8, n_ctx=128, verbose=False, **threads)

    def steps(count: int) -> None:
        for token in range(count):
            if token % 64 == 0:
                model.reset()
            model.eval([token])

    return timed(steps)


def hashcat() -> Job:
    """A step is 10^9 MD5 hashes, and a count is milliseconds. The sizes are those that hashcat
    picks on an H100: left to itself, it would pick differently from run to run."""
    flags = "--quiet --potfile-disable --restore-disable --hwmon-disable --backend-ignore-cuda"
    flags += " --status-json --force -n 32 -T 256 -u 256 -O -m 0 -a 3"
    flags += f" --session whyidle-{os.getpid()}"  # it refuses to run twice under one name
    command = ["hashcat", *flags.split(), "0" * 32, "?a" * 9]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    atexit.register(process.kill)

    def progress() -> tuple[float, int]:
        """Until hashcat has started up, the key for a status is ignored or answered late."""
        while select.select([process.stdout], [], [], 0)[0] and process.stdout.read(1 << 16):
            pass
        while process.poll() is None:
            process.stdin.write(b"s")
            text = b""
            while select.select([process.stdout], [], [], 0.5)[0] and process.poll() is None:
                text += process.stdout.read(1 << 16)
                if found := re.search(rb'"progress": \[(\d+),', text):
                    return time.perf_counter(), int(found[1])
        sys.exit("hashcat has ended")

    def job(milliseconds: int) -> float:
        start, before = progress()
        time.sleep(milliseconds / 1000)
        end, after = progress()
        return (end - start) * 1e9 / max(after - before, 1)

    while job(100) > 1e6:  # it is starting up
        pass
    job(100)
    return job


def on_cuda(step: Callable[[], object]) -> Job:
    """Waits for the device after the last step, and follows the flags of overhead.py's arms."""
    import torch

    def steps(count: int) -> None:
        for _ in range(count):
            step()
        torch.cuda.synchronize()

    if "--with-profiler" in sys.argv:
        steps(1)
        torch.profiler.profile().start()
    if "--trace-once" in sys.argv:
        steps(1)
        attached = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"])
        attached.start_tracing()
        steps(1)
        attached.leave()
    return timed(steps)


def pytorch() -> Job:
    """An eager training step of eight tiny layers, which the host's launches limit."""
    import torch

    layers = (layer for _ in range(8) for layer in (torch.nn.Linear(64, 64), torch.nn.ReLU()))
    model, inputs = torch.nn.Sequential(*layers).cuda(), torch.randn(16, 64, device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step() -> None:
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()

    return on_cuda(step)


def graph() -> Job:
    """A step replays a CUDA graph of 500 tiny kernels, and waits for it."""
    import torch

    values, captured = torch.zeros(64, device="cuda").add_(1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        for _ in range(500):
            values.add_(1)
    stream = torch.cuda.current_stream()
    return on_cuda(lambda: (captured.replay(), stream.synchronize()))


def decode() -> Job:
    """A step replays one token of a 12-layer Llama as a graph, and reads the token."""
    import torch
    from torch.nn import functional

    width, hidden, heads, past = 2048, 5632, 16, 512

    def random(*shape: int) -> torch.Tensor:
        return torch.randn(*shape, device="cuda", dtype=torch.half) / shape[-1] ** 0.5

    def norm(x: torch.Tensor) -> torch.Tensor:
        return x * (x.float().square().mean(-1, keepdim=True) + 1e-5).rsqrt().half()

    shapes = (3 * width, width), (width, width), (2 * hidden, width), (width, hidden)
    layers = [[random(*shape) for shape in shapes] for _ in range(12)]
    caches = random(12, 2, 1, heads, past, width // heads)
    words, token = random(32000, width), torch.ones(1, dtype=torch.long, device="cuda")

    def forward() -> None:
        x = words[token]
        for (mixing, out, up, down), cache in zip(layers, caches, strict=True):
            parts = (norm(x) @ mixing.T).view(3, 1, heads, 1, -1)
            cache[..., -1:, :] = parts[1:]
            x = x + functional.scaled_dot_product_attention(parts[0], *cache).view(1, -1) @ out.T
            gate, value = (norm(x) @ up.T).chunk(2, -1)
            x = x + (functional.silu(gate) * value) @ down.T
        token.copy_((norm(x) @ words.T).argmax(-1))

    forward()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        forward()
    return on_cuda(lambda: (captured.replay(), token.item()))


def generate() -> Job:
    """A step is eight tokens from transformers, at batch 1, of a random Llama of 12 layers."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 768, "intermediate_size": 2048, "num_attention_heads": 12}
    with torch.device("cuda"):
        model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=12, **sizes)).half().eval()
        prompt = torch.arange(3, 19)[None]
    options = {"min_new_tokens": 8, "max_new_tokens": 8, "do_sample": False, "pad_token_id": 0}
    return on_cuda(lambda: model.generate(prompt, **options))


def resnet() -> Job:
    """A training step of torchvision's ResNet-50, at batch 8."""
    import torch
    from torchvision.models import resnet50

    with torch.device("cuda"):
        model, images, labels = resnet50(), torch.randn(8, 3, 224, 224), torch.arange(8)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return on_cuda(step)


if __name__ == "__main__":
    jobs = openmm, llama, hashcat, pytorch, graph, decode, generate, resnet
    chosen = {job.__name__: job for job in jobs}[sys.argv[1]]()
    for line in sys.stdin:
        print(chosen(int(line)), flush=True)
