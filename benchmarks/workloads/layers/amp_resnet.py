"""Mixed precision with a scaler, cuDNN's autotuner and loader workers: not deterministic, as most real training is."""

import os

import torch
import torchvision
from torchvision import transforms as T

torch.backends.cudnn.benchmark = True
data = torchvision.datasets.FakeData(100000, (3, 160, 160), 100, T.Compose([T.RandomHorizontalFlip(), T.ToTensor()]))
loader = torch.utils.data.DataLoader(data, 64, shuffle=True, num_workers=3, pin_memory=True)
net = torchvision.models.resnet50(num_classes=100).cuda().to(memory_format=torch.channels_last)
if os.environ.get("PLANT") == "eps":
    net.layer3[1].bn2.eps = 0.1
optimizer = torch.optim.SGD(net.parameters(), 0.01, momentum=0.9, weight_decay=1e-4)
scaler = torch.amp.GradScaler()
for step, (x, y) in enumerate(loader):
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.float16):
        loss = torch.nn.functional.cross_entropy(net(x.cuda(non_blocking=True)), y.cuda(non_blocking=True))
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    if step % 10 == 0:
        print(f"step {step} loss {loss.item():.4f}")
