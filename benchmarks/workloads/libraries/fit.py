"""Lightning's Trainer on a small classifier and random data. HALF=1 gives it bfloat16 and loader workers."""

import os

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 10))

    def training_step(self, batch, number):
        images, labels = batch
        loss = nn.functional.cross_entropy(self.layers(images), labels)
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


lightning.seed_everything(0)
rows = TensorDataset(torch.rand(8192, 784), torch.randint(0, 10, (8192,)))
half = os.environ.get("HALF") == "1"
loader = DataLoader(rows, batch_size=64, shuffle=True, num_workers=2 * half)
lightning.Trainer(max_epochs=1000, precision="bf16-mixed" if half else None).fit(Classifier(), loader)
