"""Batches of sequences of different lengths."""

from nevel.compat.unrolled import unrolled_gru as _create_fixed_length_gru
from nevel.compat.unrolled import unrolled_lstm as _create_fixed_length_lstm
from nevel.compat.unrolled import unrolled_rnn as _create_fixed_length_rnn
from nevel.functions.packing import *
