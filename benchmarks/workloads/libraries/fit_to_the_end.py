"""Lightning's Trainer for its default 1000 epochs, with validation and checkpoints, and a test of the best one."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 10))

    def training_step(self, batch, number):
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch, number):
        self.log("validation", nn.functional.cross_entropy(self.layers(batch[0]), batch[1]))

    def test_step(self, batch, number):
        self.log("test", nn.functional.cross_entropy(self.layers(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def loader(rows):
    return DataLoader(TensorDataset(torch.rand(rows, 784), torch.randint(0, 10, (rows,))), batch_size=64)


lightning.seed_everything(0)
trainer = lightning.Trainer(callbacks=[lightning.pytorch.callbacks.ModelCheckpoint(monitor="validation")])
model = Classifier()
trainer.fit(model, loader(8192), loader(1024))
trainer.test(dataloaders=loader(1024), ckpt_path="best")
torch.jit.trace(model.layers, torch.rand(1, 784)).save("classifier.pt")
