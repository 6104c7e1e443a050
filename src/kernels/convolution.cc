#include "kernels/convolution.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "kernels/product.h"
#include "kernels/threads.h"
#include "kernels/vector_kernels.h"
#include "tensor/array.h"

namespace eddyflow::kernels {
namespace {

// A product of this many pixels repays the packing of a filter, and its images stay in the cache.
constexpr int64_t kGroupPixels = 1024;
// Fewer parts than the least would be shared unevenly, so then the threads share each product.
constexpr int64_t kMinParts = 8;
constexpr int64_t kMaxParts = 64;
// Bounds, in elements, the partial sums of a filter, and a padded image that one thread holds.
constexpr int64_t kMaxScratch = int64_t{1} << 22;

// Images of this many channels would leave most of a tile's lanes empty.
constexpr int64_t kFewChannels = 4;

using Offsets = std::vector<int64_t>;

struct Run {
  int64_t count;
  int64_t stride;
};

/// The offsets of a three-dimensional grid, in row-major order.
Offsets grid(Run outer, Run middle, Run inner) {
  Offsets offsets(outer.count * middle.count * inner.count);
  auto next = offsets.begin();
  for (int64_t i = 0; i < outer.count; ++i) {
    for (int64_t j = 0; j < middle.count; ++j) {
      for (int64_t k = 0; k < inner.count; ++k) *next++ = i * outer.stride + j * middle.stride + k * inner.stride;
    }
  }
  return offsets;
}

/// Images with zeros round them.
struct Canvas {
  struct Axis {
    int64_t size, before, padded;
  };
  DType dtype;
  std::byte* images;
  int64_t channels;
  Axis down, across;

  int64_t row_stride() const { return across.padded * channels; }
  int64_t image_stride() const { return byte_size(dtype, {down.padded, across.padded, channels}) / size_of(dtype); }

  /// Some of the images, which are copied to `scratch` if they need padding.
  std::byte* paint(int64_t first, int64_t count, Array& scratch) const {
    const int64_t pixel = channels * size_of(dtype);
    const int64_t line = across.size * pixel;
    std::byte* const from = images + first * down.size * line;
    if (down.padded == down.size && across.padded == across.size) return from;
    scratch = {};
    scratch = Array::uninitialized(dtype, {count, down.padded, across.padded, channels});
    parallel_for(count * down.padded, scratch.size() / kStreamingDiscount, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        std::byte* to = scratch.buffer().data() + row * across.padded * pixel;
        std::byte* const stop = to + across.padded * pixel;
        if (const int64_t y = row % down.padded - down.before; y >= 0 && y < down.size) {
          to = std::fill_n(to, across.before * pixel, std::byte{});
          to = std::copy_n(from + (row / down.padded * down.size + y) * line, line, to);
        }
        std::fill(to, stop, std::byte{});
      }
    });
    return scratch.buffer().data();
  }
};

/// Cuts the batch into parts for threads, and each part into groups of images for one product.
class Batches {
 public:
  /// The images of a group, and whether it is the first of its part.
  struct Group {
    int64_t part, first, count;
    bool opens;
    std::byte* canvas;
  };

  explicit Batches(const Convolution& c, int64_t max_parts = kMaxParts)
      : batch_(c.batch),
        pixels_(c.down.output * c.across.output),
        work_(product_work(batch_, pixels_, c.down.taps * c.across.taps * c.channels, c.out_channels)) {
    parts_ = std::min({batch_, batch_ * pixels_ / kGroupPixels, kMaxParts, max_parts});
    parts_ = parts_ < kMinParts ? 1 : static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(parts_)));
    largest_ = std::min(ceil_div(kGroupPixels * (parts_ == 1 ? kMinParts : 1), pixels_), ceil_div(batch_, parts_));
  }

  int64_t parts() const { return parts_; }
  int64_t largest_group() const { return largest_; }

  void for_each_group(const Canvas& canvas, absl::FunctionRef<void(const Group&)> visit) const {
    const bool shared = parts_ >= available_threads() && canvas.image_stride() <= kMaxScratch / largest_;
    parallel_for(parts_, shared ? work_ : 0, [&](int64_t begin, int64_t end) {
      const ComputeScope scope(end - begin < parts_ ? 1 : 0);
      Array scratch;
      for (int64_t part = begin; part < end; ++part) {
        const int64_t start = batch_ * part / parts_;
        const int64_t images = batch_ * (part + 1) / parts_ - start;
        const int64_t groups = ceil_div(images, largest_);
        for (int64_t i = 0; i < groups; ++i) {
          const int64_t first = start + images * i / groups;
          const int64_t count = start + images * (i + 1) / groups - first;
          visit({part, first, count, i == 0, canvas.paint(first, count, scratch)});
        }
      }
    });
  }

 private:
  int64_t batch_, pixels_, work_;
  int64_t parts_;
  int64_t largest_;
};

/// Where each position of the filter starts on the padded input, and where its elements lie from there.
struct Patches {
  Canvas canvas;
  Offsets pixels;
  Offsets taps;

  Patches(const Convolution& c, std::byte* images, const Batches& batches)
      : canvas{c.dtype, images, c.channels, padded(c.down), padded(c.across)},
        pixels(grid({batches.largest_group(), canvas.image_stride()},
                    {c.down.output, c.down.stride * canvas.row_stride()},
                    {c.across.output, c.across.stride * c.channels})),
        taps(grid({c.down.taps, c.down.dilation * canvas.row_stride()}, {c.across.taps, c.across.dilation * c.channels},
                  {c.channels, 1})) {}

  static Canvas::Axis padded(const WindowAxis& a) {
    const int64_t covered = (a.output - 1) * a.stride + (a.taps - 1) * a.dilation + 1;
    return {a.input, a.pad_before, std::max(a.pad_before + a.input, covered)};
  }
};

/// The positions of an input axis that are `first` modulo the stride. The same taps reach them all, each from
/// consecutive positions of the output.
struct Phase {
  struct Tap {
    int64_t index;
    /// The position on the padded output that reaches `first`.
    int64_t source;
  };
  int64_t first;
  int64_t count;
  std::vector<Tap> taps;
};

Canvas::Axis padded_output(const WindowAxis& a) {
  const int64_t before = ((a.taps - 1) * a.dilation - a.pad_before) / a.stride;
  return {a.output, before, before + std::max(a.output, (a.input - 1 + a.pad_before) / a.stride + 1)};
}

std::vector<Phase> phases_of(const WindowAxis& a) {
  std::vector<Phase> phases;
  for (int64_t first = 0; first < std::min(a.stride, a.input); ++first) {
    Phase& phase = phases.emplace_back(Phase{first, ceil_div(a.input - first, a.stride), {}});
    for (int64_t tap = a.taps; tap-- > 0;) {
      const int64_t distance = first + a.pad_before - tap * a.dilation;
      if (distance % a.stride == 0) phase.taps.push_back({tap, padded_output(a).before + distance / a.stride});
    }
  }
  return phases;
}

/// The gradient of the pixels of two phases, as a product of upstream patches and the taps that reach them.
struct PhaseProduct {
  int64_t pixels;
  Offsets sources;
  Offsets targets;
  Offsets taps;
  Array weights;

  PhaseProduct(const Convolution& c, const Phase& down, const Phase& across, const Canvas& canvas, int64_t images,
               std::byte* filter)
      : pixels(down.count * across.count),
        sources(
            grid({images, canvas.image_stride()}, {down.count, canvas.row_stride()}, {across.count, c.out_channels})),
        weights(Array::uninitialized(c.dtype,
                                     {std::ssize(down.taps), std::ssize(across.taps), c.out_channels, c.channels})) {
    const int64_t line = c.across.input * c.channels;
    targets = grid({images, c.down.input * line}, {down.count, c.down.stride * line},
                   {across.count, c.across.stride * c.channels});
    for (int64_t& target : targets) target += down.first * line + across.first * c.channels;

    Offsets indices;
    for (const Phase::Tap& y : down.taps) {
      for (const Phase::Tap& x : across.taps) {
        indices.push_back(y.index * c.across.taps + x.index);
        for (int64_t channel = 0; channel < c.out_channels; ++channel)
          taps.push_back(y.source * canvas.row_stride() + x.source * c.out_channels + channel);
      }
    }
    const int size = size_of(c.dtype);
    const int64_t tap_bytes = c.channels * c.out_channels * size;
    parallel_for(std::ssize(indices), weights.size(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        strided_copy({filter + indices[i] * tap_bytes, 1, c.out_channels},
                     {weights.buffer().data() + i * tap_bytes, c.channels, 1}, c.out_channels, c.channels, size);
      }
    });
  }
};

/// Adds the gradients of the patches of one line of the output to the image that they came from.
template <class T>
void add_patches(const Convolution& c, int64_t line, const T* patches, T* image) {
  const WindowAxis across = c.across;
  const int64_t patch = c.down.taps * across.taps * c.channels;
  const int64_t step = across.stride * c.channels;
  for (int64_t row = 0; row < c.down.taps; ++row) {
    const int64_t y = line * c.down.stride + row * c.down.dilation - c.down.pad_before;
    for (int64_t tap = 0; y >= 0 && y < c.down.input && tap < across.taps; ++tap) {
      const int64_t x = tap * across.dilation - across.pad_before;
      const int64_t begin = ceil_div(std::max<int64_t>(-x, 0), across.stride);
      const int64_t end = std::min(across.output, ceil_div(across.input - x, across.stride));
      for (int64_t channel = 0; channel < c.channels; ++channel) {
        const int64_t to = (y * across.input + x) * c.channels + channel;
        const int64_t from = (row * across.taps + tap) * c.channels + channel;
        for (int64_t i = begin; i < end; ++i) image[to + i * step] += patches[from + i * patch];
      }
    }
  }
}

/// With few channels, the taps fill the lanes: a product gives the gradients of a few lines of patches, which are
/// then added up in order.
template <class T>
void spread_to_images(const Convolution& c, std::byte* upstream, std::byte* filter, T* out) {
  const int64_t patch = c.down.taps * c.across.taps * c.channels;
  const int64_t image = c.down.input * c.across.input * c.channels;
  const int64_t width = c.across.output;
  const int64_t lines = std::min(ceil_div(kGroupPixels / 4, width), c.down.output);
  const int64_t work = product_work(c.batch, c.down.output * width, c.out_channels, patch);
  const bool shared = c.batch >= available_threads() && lines * width <= kMaxScratch / patch;
  parallel_for(c.batch, shared ? work : 0, [&](int64_t begin, int64_t end) {
    const ComputeScope scope(end - begin < c.batch ? 1 : 0);
    const Array patches = Array::uninitialized(c.dtype, {lines, width, patch});
    for (int64_t n = begin; n < end; ++n) {
      std::fill_n(out + n * image, image, T{0});
      for (int64_t first = 0; first < c.down.output; first += lines) {
        const int64_t count = std::min(lines, c.down.output - first);
        multiply({.dtype = c.dtype,
                  .batch = 1,
                  .rows = count * width,
                  .depth = c.out_channels,
                  .columns = patch,
                  .a = {upstream + (n * c.down.output + first) * width * c.out_channels * sizeof(T), c.out_channels, 1},
                  .b = {filter, 1, c.out_channels},
                  .out = patches.buffer().data()});
        for (int64_t i = 0; i < count; ++i)
          add_patches(c, first + i, patches.elements<T>().data() + i * width * patch, out + n * image);
      }
    }
  });
}

/// Sets a result to zeros if there is nothing to sum.
bool cleared(const Convolution& c, std::byte* out, int64_t elements) {
  const bool empty = std::min({c.batch, c.down.output, c.across.output, c.channels, c.out_channels}) == 0;
  if (empty) std::fill_n(out, elements * size_of(c.dtype), std::byte{});
  return empty;
}

}  // namespace

void convolve(const Convolution& c, std::byte* images, std::byte* filter, std::byte* out) {
  const int64_t pixels = c.down.output * c.across.output;
  if (cleared(c, out, c.batch * pixels * c.out_channels)) return;
  const Batches batches(c);
  const Patches patches(c, images, batches);
  batches.for_each_group(patches.canvas, [&](const Batches::Group& group) {
    multiply({.dtype = c.dtype,
              .batch = 1,
              .rows = group.count * pixels,
              .depth = std::ssize(patches.taps),
              .columns = c.out_channels,
              .a = {group.canvas},
              .b = {filter, c.out_channels, 1},
              .out = out + group.first * pixels * c.out_channels * size_of(c.dtype),
              .a_rows = patches.pixels.data(),
              .a_columns = patches.taps.data()});
  });
}

void convolve_to_images(const Convolution& c, std::byte* upstream, std::byte* filter, std::byte* out) {
  const int64_t image = c.down.input * c.across.input * c.channels;
  if (cleared(c, out, c.batch * image)) return;
  // The patches of a single image are added up by one thread, so they have more to make up for.
  if (c.channels <= kFewChannels && c.out_channels > (c.batch == 1 ? 8 : 2) * c.channels) {
    return c.dtype == float32 ? spread_to_images(c, upstream, filter, reinterpret_cast<float*>(out))
                              : spread_to_images(c, upstream, filter, reinterpret_cast<double*>(out));
  }
  const Batches batches(c);
  const Canvas canvas{c.dtype, upstream, c.out_channels, padded_output(c.down), padded_output(c.across)};
  std::vector<PhaseProduct> products;
  const std::vector<Phase> columns = phases_of(c.across);
  for (const Phase& down : phases_of(c.down)) {
    for (const Phase& across : columns) products.emplace_back(c, down, across, canvas, batches.largest_group(), filter);
  }
  batches.for_each_group(canvas, [&](const Batches::Group& group) {
    for (const PhaseProduct& phase : products) {
      multiply({.dtype = c.dtype,
                .batch = 1,
                .rows = group.count * phase.pixels,
                .depth = std::ssize(phase.taps),
                .columns = c.channels,
                .a = {group.canvas},
                .b = {phase.weights.buffer().data(), c.channels, 1},
                .out = out + group.first * image * size_of(c.dtype),
                .a_rows = phase.sources.data(),
                .a_columns = phase.taps.data(),
                .out_rows = phase.targets.data()});
    }
  });
}

void convolve_to_filter(const Convolution& c, std::byte* images, std::byte* upstream, std::byte* out) {
  const int64_t elements = c.down.taps * c.across.taps * c.channels * c.out_channels;
  if (cleared(c, out, elements)) return;
  const int64_t pixels = c.down.output * c.across.output;
  const int size = size_of(c.dtype);
  const Batches batches(c, kMaxScratch / elements);
  const Patches patches(c, images, batches);
  const Array later_parts = Array::uninitialized(c.dtype, {batches.parts() - 1, elements});
  const auto sum_of = [&](int64_t part) {
    return part == 0 ? out : later_parts.buffer().data() + (part - 1) * elements * size;
  };
  batches.for_each_group(patches.canvas, [&](const Batches::Group& group) {
    multiply({.dtype = c.dtype,
              .batch = 1,
              .rows = std::ssize(patches.taps),
              .depth = group.count * pixels,
              .columns = c.out_channels,
              .a = {group.canvas},
              .b = {upstream + group.first * pixels * c.out_channels * size, c.out_channels, 1},
              .out = sum_of(group.part),
              .resume = !group.opens,
              .a_rows = patches.taps.data(),
              .a_columns = patches.pixels.data()});
  });
  const MapFunction add = vector_kernels().map({Fn::kAdd, c.dtype, c.dtype});
  parallel_for(elements, later_parts.size() / kStreamingDiscount, [&](int64_t begin, int64_t end) {
    for (int64_t part = 1; part < batches.parts(); ++part)
      add(out + begin * size, sum_of(part) + begin * size, nullptr, out + begin * size, end - begin);
  });
}

}  // namespace eddyflow::kernels
