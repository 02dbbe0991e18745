"""A job on PyTorch, set up for speed: channels-last, fused attention, fused optimiser.

`torch` is eager. `torch-compile` is Inductor, with the weights frozen for inference.
"""

import torch
import torch.nn.functional as F

from benchmarks.race.network_jobs import weight


def blank(job):
    return torch.zeros(job.shape, dtype=torch.int64 if job.words else torch.float32)


class Network(torch.nn.Module):
    relu, relu6 = staticmethod(F.relu), staticmethod(F.relu6)
    sigmoid, tanh, swish = (
        staticmethod(torch.sigmoid),
        staticmethod(torch.tanh),
        staticmethod(F.silu),
    )

    def __init__(self, job):
        super().__init__()
        self.job, self.recipes = job, {}
        with torch.no_grad():
            self.eval()(blank(job))  # creates the weights
        self.train(job.solver is not None)

    def forward(self, x):
        return self.job.network(self, x)

    def param(self, name, shape, std, mean=0.0, need_grad=True, transpose=False):
        if not hasattr(self, name):
            self.recipes[name] = shape, std, mean, transpose
            value = torch.from_numpy(weight(name, shape, std, mean))
            value = value.T.contiguous() if transpose else value
            if need_grad:
                self.register_parameter(name, torch.nn.Parameter(value))
            else:
                self.register_buffer(name, value)
        return getattr(self, name)

    def linear(self, x, name, size):
        w = self.param(name + "_w", (x.shape[-1], size), x.shape[-1] ** -0.5, transpose=True)
        return F.linear(x, w, self.param(name + "_b", (size,), 0.01))

    def conv(self, x, name, maps, kernel, stride=1, pad=None, groups=1, bias=False):
        fan = x.shape[1] // groups
        w = self.param(name + "_w", (maps, fan, kernel, kernel), (2 / fan) ** 0.5 / kernel)
        b = self.param(name + "_b", (maps,), 0.01) if bias else None
        return F.conv2d(x, w, b, stride, kernel // 2 if pad is None else pad, groups=int(groups))

    def batch_norm(self, x, name, gain):
        shape = (x.shape[1],)
        beta = self.param(name + "_beta", shape, 0.05)
        gamma = self.param(name + "_gamma", shape, 0.05, gain)
        mean = self.param(name + "_mean", shape, 0.05, need_grad=False)
        var = self.param(name + "_var", shape, 0.05, 1.0, need_grad=False)
        return F.batch_norm(x, mean, var, gamma, beta, self.training)

    def layer_norm(self, x, name):
        shape = (x.shape[-1],)
        beta = self.param(name + "_beta", shape, 0.05)
        return F.layer_norm(x, beta.shape, self.param(name + "_gamma", shape, 0.05, 1.0), beta)

    def attention(self, q, k, v, heads):
        shape = q.shape
        q, k, v = (t.reshape(*shape[:2], heads, -1).transpose(1, 2) for t in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(shape)

    def gelu(self, x):
        return F.gelu(x, approximate="tanh")

    def max_pool(self, x, kernel, stride, pad=0):
        return F.max_pool2d(x, kernel, stride, pad)

    def global_pool(self, x):
        return F.adaptive_avg_pool2d(x, 1).flatten(1)

    def flatten(self, x):
        return x.flatten(1)

    def mean(self, x, axis, keep=False):
        return x.mean(axis, keepdim=keep)

    def max(self, x, axis):
        return x.amax(axis)

    def concat(self, *xs):
        return torch.cat(xs, 1)

    def upsample(self, x):
        return F.interpolate(x, scale_factor=2.0)

    def resize(self, x):
        return F.interpolate(x, scale_factor=2.0, mode="bilinear", align_corners=True)

    def unstack(self, x):
        return x.unbind(1)

    def embed(self, x, name, words, size):
        return F.embedding(x, self.param(name + "_w", (words, size), 1.0))

    def prelu(self, x, name):
        return F.prelu(x, self.param(name + "_w", (x.shape[1],), 0.05, 0.25))

    def group_norm(self, x, name, groups):
        beta = self.param(name + "_beta", (x.shape[1],), 0.05)
        return F.group_norm(x, groups, self.param(name + "_gamma", beta.shape, 0.05, 1.0), beta)

    def conv1d(self, x, name, maps, kernel, dilation=1):
        w = self.param(name + "_w", (maps, x.shape[1], kernel), (x.shape[1] * kernel) ** -0.5)
        return F.conv1d(x, w, padding=kernel // 2 * dilation, dilation=dilation)

    def recurrent_weights(self, name, gates, size, width):
        w_x = self.param(name + "_x", (gates * size, width), width**-0.5)
        return [w_x, self.param(name + "_h", (gates * size, size), size**-0.5)]

    def recur(self, layer, x, start, weights):
        """One layer, with biases, in one direction, with the batch as the first axis."""
        return layer(x, start, weights, True, 1, 0.0, self.training, False, True)[0]

    def lstm(self, x, name, size):
        batch, _, width = x.shape
        weights = self.recurrent_weights(name, 4, size, width)
        weights += self.param(name + "_b", (4 * size,), 0.01), torch.zeros(4 * size)
        start = torch.zeros(1, batch, size)
        return self.recur(torch.lstm, x, (start, start), weights)

    def gru(self, x, name, size):
        batch, _, width = x.shape
        weights = self.recurrent_weights(name, 3, size, width)
        b = self.param(name + "_b", (4 * size,), 0.01)  # the last quarter is under the reset gate
        weights += b[: 3 * size], torch.cat([torch.zeros(2 * size), b[3 * size :]])
        return self.recur(torch.gru, x, torch.zeros(1, batch, size), weights)

    def elman(self, x, name, size):
        batch, _, width = x.shape
        weights = self.recurrent_weights(name, 1, size, width)
        weights += self.param(name + "_b", (size,), 0.01), torch.zeros(size)
        return self.recur(torch.rnn_tanh, x, torch.zeros(1, batch, size), weights)


def export(job, path):
    torch.onnx.export(Network(job), (blank(job),), path, input_names=["x"], dynamo=False)


class Contestant:
    def __init__(self, job, variant):
        self.job, self.frozen = job, variant == "torch-compile" and job.solver is None
        self.layout = torch.channels_last if len(job.shape) == 4 else torch.contiguous_format
        network = self.network = Network(job).to(memory_format=torch.channels_last)
        self.call, self.step = network, self.infer
        if job.solver:
            self.call, self.step = lambda x, labels: F.cross_entropy(network(x), labels), self.train
        if job.solver == "adam":
            self.solver = torch.optim.Adam(network.parameters(), 1e-4, fused=True)
        elif job.solver:
            self.solver = torch.optim.SGD(network.parameters(), 1e-3, momentum=0.9, fused=True)
        if variant == "torch-bfloat16":
            self.call = torch.autocast("cpu", torch.bfloat16)(self.call)
        if variant == "torch-compile":
            self.call = torch.compile(self.call, options={"freezing": self.frozen})

    @torch.no_grad()
    def infer(self, inputs, _labels):
        return self.call(torch.from_numpy(inputs).contiguous(memory_format=self.layout)).numpy()

    def train(self, inputs, labels):
        x = torch.from_numpy(inputs).contiguous(memory_format=self.layout)
        loss = self.call(x, torch.from_numpy(labels))
        self.solver.zero_grad()
        loss.backward()
        self.solver.step()
        return loss.detach().numpy()

    def audit(self, inputs, labels):
        if self.frozen:
            return {}
        with torch.no_grad():
            for name, (shape, std, mean, transpose) in self.network.recipes.items():
                value = torch.from_numpy(weight(name + "'", shape, std, mean))
                getattr(self.network, name).copy_(value.T if transpose else value)
        found = {"output": self.step(inputs, labels)}
        for name, parameter in self.network.named_parameters() if self.job.solver else ():
            transpose = self.network.recipes[name][-1]
            found[name] = (parameter.grad.T if transpose else parameter.grad).numpy()
        return found
