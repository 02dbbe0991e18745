"""A job as an nnabla user writes it. Runs unchanged on nnabla and on nevel."""

import nnabla as nn
import nnabla.functions as F
import nnabla.solvers as S
from benchmarks.race.network_jobs import weight
from nnabla.ext_utils import get_extension_context
from nnabla.parameter import get_parameter, get_parameter_or_create


class Layers:
    relu, relu6, gelu = staticmethod(F.relu), staticmethod(F.relu6), staticmethod(F.gelu)
    sigmoid, tanh, swish = staticmethod(F.sigmoid), staticmethod(F.tanh), staticmethod(F.swish)

    def __init__(self, training):
        self.training, self.recipes = training, {}

    def param(self, name, shape, std, mean=0.0, need_grad=True):
        found = get_parameter(name)
        if found is not None:
            return found
        self.recipes[name] = shape, std, mean
        return get_parameter_or_create(name, shape, weight(name, shape, std, mean), need_grad)

    def linear(self, x, name, size):
        w = self.param(name + "_w", (x.shape[-1], size), x.shape[-1] ** -0.5)
        return F.affine(x, w, self.param(name + "_b", (size,), 0.01), base_axis=x.ndim - 1)

    def conv(self, x, name, maps, kernel, stride=1, pad=None, groups=1, bias=False):
        pad, fan = kernel // 2 if pad is None else pad, x.shape[1] // groups
        w = self.param(name + "_w", (maps, fan, kernel, kernel), (2 / fan) ** 0.5 / kernel)
        b = self.param(name + "_b", (maps,), 0.01) if bias else None
        return F.convolution(x, w, b, pad=(pad, pad), stride=(stride, stride), group=groups)

    def batch_norm(self, x, name, gain):
        shape = (1, x.shape[1], 1, 1)
        beta = self.param(name + "_beta", shape, 0.05)
        gamma = self.param(name + "_gamma", shape, 0.05, gain)
        mean = self.param(name + "_mean", shape, 0.05, need_grad=False)
        var = self.param(name + "_var", shape, 0.05, 1.0, need_grad=False)
        return F.batch_normalization(x, beta, gamma, mean, var, batch_stat=self.training)

    def layer_norm(self, x, name):
        shape = (1, 1, x.shape[-1])
        beta = self.param(name + "_beta", shape, 0.05)
        gamma = self.param(name + "_gamma", shape, 0.05, 1.0)
        return F.layer_normalization(x, beta, gamma, batch_axis=[0, 1])

    def attention(self, q, k, v, heads):
        batch, length, width = q.shape
        split = (batch, length, heads, width // heads)
        q, k, v = (F.transpose(F.reshape(t, split), (0, 2, 1, 3)) for t in (q, k, v))
        scores = F.softmax(F.batch_matmul(q, k, transpose_b=True) * split[3] ** -0.5, axis=3)
        mixed = F.transpose(F.batch_matmul(scores, v), (0, 2, 1, 3))
        return F.reshape(mixed, (batch, length, width))

    def max_pool(self, x, kernel, stride, pad=0):
        return F.max_pooling(x, (kernel, kernel), (stride, stride), pad=(pad, pad))

    def global_pool(self, x):
        return self.flatten(F.global_average_pooling(x))

    def flatten(self, x):
        return F.reshape(x, (x.shape[0], -1))

    def mean(self, x, axis, keep=False):
        return F.mean(x, axis, keepdims=keep)

    def max(self, x, axis):
        return F.max(x, axis)

    def concat(self, *xs):
        return F.concatenate(*xs, axis=1)

    def upsample(self, x):
        return F.unpooling(x, (2, 2))

    def resize(self, x):
        return F.interpolate(x, scale=(2, 2), mode="linear", align_corners=True)

    def unstack(self, x):
        return F.split(x, axis=1)

    def embed(self, x, name, words, size):
        return F.embed(x, self.param(name + "_w", (words, size), 1.0))

    def prelu(self, x, name):
        return F.prelu(x, self.param(name + "_w", (x.shape[1],), 0.05, 0.25))

    def group_norm(self, x, name, groups):
        shape = (1, x.shape[1], 1, 1)
        beta = self.param(name + "_beta", shape, 0.05)
        return F.group_normalization(x, beta, self.param(name + "_gamma", shape, 0.05, 1.0), groups)

    def conv1d(self, x, name, maps, kernel, dilation=1):
        w = self.param(name + "_w", (maps, x.shape[1], kernel), (x.shape[1] * kernel) ** -0.5)
        return F.convolution(x, w, pad=(kernel // 2 * dilation,), dilation=(dilation,))

    def recurrent_weights(self, name, gates, size, width):
        w_x = self.param(name + "_x", (gates * size, width), width**-0.5)
        w_h = self.param(name + "_h", (gates * size, size), size**-0.5)
        return F.concatenate(w_x, w_h, axis=1)

    def lstm(self, x, name, size):
        batch, _, width = x.shape
        w = F.reshape(self.recurrent_weights(name, 4, size, width), (1, 4, size, width + size))
        b = F.reshape(self.param(name + "_b", (4 * size,), 0.01), (1, 1, 4, size))
        start = F.constant(0, (1, 1, batch, size))
        y, _, _ = F.lstm(F.transpose(x, (1, 0, 2)), start, start, w, bias=b, training=self.training)
        return F.transpose(y, (1, 0, 2))

    def gru(self, x, name, size):
        batch, _, width = x.shape
        w = F.reshape(self.recurrent_weights(name, 3, size, width), (1, 3, size, width + size))
        b = F.reshape(self.param(name + "_b", (4 * size,), 0.01), (1, 1, 4, size))
        start = F.constant(0, (1, 1, batch, size))
        y, _ = F.gru(F.transpose(x, (1, 0, 2)), start, w, bias=b, training=self.training)
        return F.transpose(y, (1, 0, 2))

    def elman(self, x, name, size):
        batch, _, width = x.shape
        w = F.reshape(self.recurrent_weights(name, 1, size, width), (1, size, width + size))
        b = F.reshape(self.param(name + "_b", (size,), 0.01), (1, 1, size))
        start = F.constant(0, (1, 1, batch, size))
        y, _ = F.rnn(F.transpose(x, (1, 0, 2)), start, w, bias=b, training=self.training)
        return F.transpose(y, (1, 0, 2))


class Contestant:
    def __init__(self, job, variant):
        if variant == "nevel-bfloat16":
            nn.set_default_context(get_extension_context("cpu", type_config="bfloat16"))
        self.job, self.layers = job, Layers(training=job.solver is not None)
        self.x, self.t = nn.Variable(job.shape), nn.Variable((job.shape[0], 1))
        self.y = job.network(self.layers, self.x)
        self.step = self.infer
        if job.solver:
            self.loss = F.mean(F.softmax_cross_entropy(self.y, self.t))
            self.solver = S.Adam(1e-4) if job.solver == "adam" else S.Momentum(1e-3, 0.9)
            self.solver.set_parameters(nn.get_parameters())
            self.step = self.train

    def infer(self, inputs, _labels):
        self.x.d = inputs
        self.y.forward(clear_buffer=True)
        return self.y.d

    def train(self, inputs, labels):
        if self.job.varying:
            self.x = nn.Variable(inputs.shape)
        self.x.d, self.t.d = inputs, labels[:, None]
        if self.job.dynamic:
            with nn.auto_forward():
                logits = self.job.network(self.layers, self.x)
                self.loss = F.mean(F.softmax_cross_entropy(logits, self.t))
        else:
            self.loss.forward(clear_no_need_grad=True)
        self.solver.zero_grad()
        self.loss.backward(clear_buffer=True)
        self.solver.update()
        return self.loss.d

    def audit(self, inputs, labels):
        for name, (shape, std, mean) in self.layers.recipes.items():
            get_parameter(name).d = weight(name + "'", shape, std, mean)
        found = {"output": self.step(inputs, labels).copy()}
        if self.job.solver:
            found |= {name: parameter.g for name, parameter in nn.get_parameters().items()}
        return found
