#include "codecs/png.h"

#include <png.h>

#include <array>

namespace eddyflow::codecs {

std::string encode_png(const ArrayView& pixels) {
  constexpr std::array<png_uint_32, 4> kFormats{PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
  const Dims& dims = pixels.dims;
  if (dims.size() != 3 || pixels.size() == 0 || dims[2] > std::ssize(kFormats) ||
      !std::in_range<int32_t>(pixels.size()))
    fail(ErrorCode::kInvalidArgument, "an image needs a height, a width and 1 to 4 channels, but has shape {}",
         to_shape(dims).to_string());
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(dims[1]),
                  .height = static_cast<png_uint_32>(dims[0]),
                  .format = kFormats[dims[2] - 1]};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels.bytes, 0, nullptr) == 0)
    fail(ErrorCode::kInvalidArgument, "cannot encode an image: {}", image.message);
  file.resize(size);
  return file;
}

}  // namespace eddyflow::codecs
