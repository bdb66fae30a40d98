"""A right ReLU in the form that KernelBench's own examples have."""

from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = """
__global__ void Relu(const float* x, float* y, int count) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < count) y[at] = x[at] < 0 ? 0 : x[at];
}

torch::Tensor relu(torch::Tensor x) {
  torch::Tensor y = torch::empty_like(x);
  Relu<<<(x.numel() + 255) / 256, 256>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
  return y;
}
"""

extension = load_inline("relu", "torch::Tensor relu(torch::Tensor x);", SOURCE, functions=["relu"])


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.relu(x)
