"""Runs foolbox for the attacks benchmark: one attack for each line of standard input.

Arguments: a .pt2 model, a file of bytes (each image's label, then its 28x28 pixels), threads.
A request is `fgsm|pgd linf|l2 EPS STEPS`. The answer is the seconds taken and the images left.
"""

import sys
import time
from pathlib import Path

import foolbox
import torch

SIDE = 28
# The share of eps in one step, as CAGFuzz has it for 40 steps.
STEP_SHARE = 0.1


def build(method: str, norm: str, steps: int) -> foolbox.Attack:
    if method == "fgsm":
        return foolbox.attacks.FGSM()
    pgd = foolbox.attacks.LinfPGD if norm == "linf" else foolbox.attacks.L2PGD
    return pgd(steps=steps, rel_stepsize=STEP_SHARE)


def main() -> None:
    model_file, data_file, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    # Frozen weights, as CAGFuzz has them, spare foolbox their gradients.
    module = torch.export.load(model_file).module().requires_grad_(False)
    module.training = False
    model = foolbox.PyTorchModel(module, bounds=(0, 1), device="cpu")
    rows = torch.frombuffer(bytearray(Path(data_file).read_bytes()), dtype=torch.uint8)
    rows = rows.view(-1, 1 + SIDE * SIDE)
    labels, images = rows[:, 0].long(), rows[:, 1:].reshape(-1, 1, SIDE, SIDE) / 255
    for line in sys.stdin:
        method, norm, eps, steps = line.split()
        attack = build(method, norm, int(steps))
        torch.manual_seed(0)
        started = time.perf_counter()
        _, _, broken = attack(model, images, labels, epsilons=float(eps))
        print(time.perf_counter() - started, int((~broken).sum()), flush=True)


if __name__ == "__main__":
    main()
