"""Trains for some seconds, with loader workers and a side stream, and prints a sum of the weights.

torch_long.py [graph | graphed | profiler | compile | nccl]    what it starts to use half-way
"""

import sys

import torch
from torch import distributed, nn

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4)
model, side = nn.Sequential(*layers).cuda(), torch.cuda.Stream()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
data = torch.utils.data.TensorDataset(torch.randn(640, 3, 8, 8))
loader = torch.utils.data.DataLoader(data, 32, num_workers=2, pin_memory=True)
LATER = sys.argv[1] if sys.argv[1:] else ""


def train(forward, epochs, extra=lambda: None):
    for _ in range(epochs):
        for (batch,) in loader:
            with torch.cuda.stream(side):
                batch = batch.cuda(non_blocking=True)
            torch.cuda.current_stream().wait_stream(side)
            batch.record_stream(torch.cuda.current_stream())
            for _ in range(20):
                optimizer.zero_grad()
                forward(batch).square().mean().backward()
                optimizer.step()
                extra()
        torch.cuda.synchronize()


train(model, 10)
total = torch.zeros(1, device="cuda")
if LATER == "graph":
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        total.add_(1)
    train(model, 5, graph.replay)
elif LATER == "graphed":
    graphed = torch.cuda.make_graphed_callables(model, (data[:32][0].cuda(),))
    train(graphed, 25)
elif LATER == "profiler":
    with torch.profiler.profile() as profile:
        train(model, 1)
    total += sum("elementwise" in each.name for each in profile.events())
elif LATER == "compile":
    train(torch.compile(model), 5)
elif LATER == "nccl":
    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    train(nn.parallel.DistributedDataParallel(model), 5)
    distributed.destroy_process_group()
else:
    train(model, 10)
print(total.item(), sum(each.double().sum().item() for each in model.parameters()))
