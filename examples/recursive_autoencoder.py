"""A greedy recursive autoencoder, as a plain TensorFlow 1 program.

    eddyflow run examples/recursive_autoencoder.py examples/sentences.txt

A sentence is a matrix with one row for each word. Each iteration of the loop encodes every pair of neighbouring rows,
and replaces the pair that decodes best by its code, until one row is left. The order of the merges is a tree.
"""

import argparse
import re
import sys
import time

import numpy as np
import tensorflow as tf

WIDTH = 24


def read_sentences(path):
    """The sentences of two or more words. A line break or a full stop ends one."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
    except OSError as error:
        sys.exit(f"cannot read {path}: {error.strerror}")
    except UnicodeDecodeError:
        sys.exit(f"cannot read {path}: it is not UTF-8 text")
    sentences = [re.findall(r"\w+(?:'\w+)*", part.lower()) for part in re.split(r"[.!?\n]", text)]
    return [words for words in sentences if len(words) > 1] or sys.exit(f"{path} has no sentence of two or more words")


def dense(name, x, width):
    with tf.variable_scope(name):
        kernel = tf.get_variable("kernel", [x.shape[1], width])
        bias = tf.get_variable("bias", [width], initializer=tf.zeros_initializer())
        return tf.matmul(x, kernel) + bias


def merge_best_pair(nodes, merges, cost):
    pairs = tf.concat([nodes[:-1], nodes[1:]], axis=1)
    codes = tf.nn.l2_normalize(tf.tanh(dense("encoder", pairs, WIDTH)), axis=1)
    errors = tf.reduce_sum(tf.square(dense("decoder", codes, 2 * WIDTH) - pairs), axis=1)
    best = tf.argmin(errors, output_type=tf.int32)
    nodes = tf.concat([nodes[:best], codes[best : best + 1], nodes[best + 2 :]], axis=0)
    return nodes, tf.concat([merges, [best]], axis=0), cost + errors[best]


def build_model(vocabulary_size):
    word_ids = tf.placeholder(tf.int32, [None])
    # The word vectors stay as they are: trained on this cost alone, they would all become one.
    vectors = tf.get_variable("vectors", [vocabulary_size, WIDTH], trainable=False)
    words = tf.nn.l2_normalize(tf.nn.embedding_lookup(vectors, word_ids), axis=1)
    _, merges, cost = tf.while_loop(
        lambda nodes, merges, cost: tf.shape(nodes)[0] > 1,
        merge_best_pair,
        [words, tf.zeros([0], tf.int32), 0.0],
        shape_invariants=[tf.TensorShape([None, WIDTH]), tf.TensorShape([None]), tf.TensorShape([])],
    )
    return word_ids, merges, cost / tf.to_float(tf.size(merges))


def draw(tree, first="", rest=""):
    if isinstance(tree, str):
        return [f"{first} {tree}"]
    return draw(tree[0], first + "-+", rest + " |") + draw(tree[1], rest + " `", rest + "  ")


def grow_tree(words, merges):
    nodes = list(words)
    for position in merges:
        nodes[position : position + 2] = [tuple(nodes[position : position + 2])]
    return nodes[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", help="a UTF-8 text file")
    parser.add_argument("--epochs", type=int, default=200)
    options = parser.parse_args()
    sentences = read_sentences(options.text)
    vocabulary = {word: index for index, word in enumerate(sorted({word for words in sentences for word in words}))}
    encoded = [[vocabulary[word] for word in words] for words in sentences]
    print(f"{len(sentences)} sentences, {len(vocabulary)} words")

    tf.set_random_seed(1)
    word_ids, merges, cost = build_model(len(vocabulary))
    train = tf.train.GradientDescentOptimizer(0.1).minimize(cost)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        start = time.perf_counter()
        for epoch in range(1, options.epochs + 1):
            costs = [session.run([cost, train], {word_ids: ids})[0] for ids in encoded]
            if epoch == 1 or epoch % max(options.epochs // 10, 1) == 0:
                print(f"epoch {epoch:4}  error per merge {np.mean(costs):.4f}  {time.perf_counter() - start:6.2f} s")
        print("\n" + " ".join(sentences[0]))
        print("\n".join(draw(grow_tree(sentences[0], session.run(merges, {word_ids: encoded[0]})))))


if __name__ == "__main__":
    main()
