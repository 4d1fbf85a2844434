#include "runtime/data/images/image_transforms.h"

#include <absl/strings/str_cat.h>

#include <cmath>
#include <numbers>

#include "proto/ranges.h"
#include "runtime/data/images/antialiasing.h"

namespace weft::runtime {
namespace {

using TransformParams = lbann_data::Transform;

struct Extent {
  int height, width;
};

int Rounded(double value) { return static_cast<int>(std::lround(value)); }

// Places a crop at random, or in the centre if `draws` is null.
Rectangle Within(const Image& image, Extent crop, Draws* draws) {
  const int spare_rows = image.height - crop.height, spare_columns = image.width - crop.width;
  if (spare_rows < 0 || spare_columns < 0) {
    throw BadImage(absl::StrCat("has ", image.height, " x ", image.width, " pixels, too few for a crop of ",
                                crop.height, " x ", crop.width));
  }
  if (draws == nullptr) return {(spare_rows + 1) / 2, (spare_columns + 1) / 2, crop.height, crop.width};
  return {draws->UpTo(spare_rows), draws->UpTo(spare_columns), crop.height, crop.width};
}

std::optional<Filter> FilterOf(const auto& params) {
  if (params.bicubic()) return Filter::kBicubic;
  return params.antialias() ? std::optional(Filter::kBilinear) : std::nullopt;
}

Image Resized(const Image& image, const Rectangle& part, Extent size, std::optional<Filter> filter) {
  if (!filter) return Resampled(image, part, size.height, size.width);
  return Antialiased(Cropped(image, part), size.height, size.width, {0, 0, size.height, size.width}, *filter);
}

// As torchvision's Resize and then its crop, down to how they round.
Image ResizedThenCropped(const Image& image, Extent least, Extent crop, Filter filter, Draws* draws) {
  const int64_t height = image.height, width = image.width;
  const Extent size = height * least.width <= width * least.height
                          ? Extent{least.height, static_cast<int>(least.height * width / height)}
                          : Extent{static_cast<int>(least.width * height / width), least.width};
  const auto place = [&](int spare) {
    return draws != nullptr ? draws->UpTo(spare) : static_cast<int>(std::nearbyint(spare / 2.0));
  };
  const Rectangle window = {place(size.height - crop.height), place(size.width - crop.width), crop.height, crop.width};
  return Antialiased(image, size.height, size.width, window, filter);
}

class ImageTransformReader {
 public:
  // Without `augments`, random transforms are skipped and crops are centred.
  ImageTransformReader(const proto::SourceMap& sources, bool augments) : sources_(sources), augments_(augments) {}

  // Null for a transform that is skipped, or whose result is not an image.
  ImageTransform Read(const TransformParams& transform) const {
    const bool only_varies = transform.has_color_jitter() || transform.has_cutout() || transform.has_random_affine() ||
                             (transform.has_horizontal_flip() && transform.horizontal_flip().p() < 1) ||
                             (transform.has_vertical_flip() && transform.vertical_flip().p() < 1);
    if (only_varies && !augments_) return nullptr;
    switch (transform.transform_type_case()) {
        // clang-format off
      case TransformParams::kAdjustBrightness: return Adjust(transform.adjust_brightness(), AdjustBrightness);
      case TransformParams::kAdjustContrast: return Adjust(transform.adjust_contrast(), AdjustContrast);
      case TransformParams::kAdjustSaturation: return Adjust(transform.adjust_saturation(), AdjustSaturation);
      case TransformParams::kCenterCrop: return Crop(transform.center_crop(), /*is_random=*/false);
      case TransformParams::kColorJitter: return ColorJitter(transform.color_jitter());
      case TransformParams::kColorize: return [](Image& image, Draws&) { if (image.channels == 1) image = Coloured(image); };
      case TransformParams::kCutout: return Cutout(transform.cutout());
      case TransformParams::kGrayscale: return [](Image& image, Draws&) { image = Greyed(image); };
      case TransformParams::kHorizontalFlip: return Flip(transform.horizontal_flip(), FlipHorizontally);
      case TransformParams::kPad: return Pad(transform.pad());
      case TransformParams::kRandomAffine: return RandomAffine(transform.random_affine());
      case TransformParams::kRandomCrop: return Crop(transform.random_crop(), /*is_random=*/augments_);
      case TransformParams::kRandomResizedCrop: return RandomResizedCrop(transform.random_resized_crop());
      case TransformParams::kRandomResizedCropWithFixedAspectRatio:
        return ZoomedCrop(transform.random_resized_crop_with_fixed_aspect_ratio(), /*is_random=*/augments_);
      case TransformParams::kResize: return Resize(transform.resize());
      case TransformParams::kResizedCenterCrop: return ZoomedCrop(transform.resized_center_crop(), /*is_random=*/false);
      case TransformParams::kVerticalFlip: return Flip(transform.vertical_flip(), FlipVertically);
      default: return nullptr;
        // clang-format on
    }
  }

 private:
  struct Span {
    double low, high;
  };

  int Size(const proto::Message& params, const char* field, uint64_t value, uint64_t least = 1) const {
    constexpr uint64_t kLargest = 16384;
    if (value >= least && value <= kLargest) return static_cast<int>(value);
    throw Error(sources_.Of(params, field),
                absl::StrCat(field, " in ", params.GetDescriptor()->name(), " must be from ", least, " to ", kLargest,
                             ", but it is ", value));
  }

  Extent ExtentOf(const auto& params) const {
    return {Size(params, "height", params.height()), Size(params, "width", params.width())};
  }

  Span SpanOf(const proto::Message& params, const std::string& low, const std::string& high,
              const proto::Range& range) const {
    const Span span = {proto::InRange(params, low, range, sources_), proto::InRange(params, high, range, sources_)};
    if (span.low > span.high) throw Error(sources_.Of(params, low), low + " is above " + high);
    return span;
  }

  ImageTransform Adjust(const proto::Message& params, void (*adjust)(Image&, float)) const {
    const auto factor = static_cast<float>(proto::InRange(params, "factor", proto::kNotNegative, sources_));
    return [=](Image& image, Draws&) { adjust(image, factor); };
  }

  ImageTransform ColorJitter(const TransformParams::ColorJitter& params) const {
    std::vector<std::pair<Span, void (*)(Image&, float)>> jitters;
    for (const auto& [name, adjust] :
         {std::pair("brightness", &AdjustBrightness), std::pair("contrast", &AdjustContrast),
          std::pair("saturation", &AdjustSaturation)}) {
      const Span span = SpanOf(params, absl::StrCat("min_", name, "_factor"), absl::StrCat("max_", name, "_factor"),
                               proto::kNotNegative);
      if (span.high > 0) jitters.emplace_back(span, adjust);
    }
    return [jitters](Image& image, Draws& draws) {
      for (auto left = jitters; !left.empty();) {
        const auto next = left.begin() + draws.UpTo(static_cast<int>(left.size()) - 1);
        next->second(image, static_cast<float>(draws.Uniform(next->first.low, next->first.high)));
        left.erase(next);
      }
    };
  }

  ImageTransform Crop(const auto& params, bool is_random) const {
    return [crop = ExtentOf(params), is_random](Image& image, Draws& draws) {
      image = Cropped(image, Within(image, crop, is_random ? &draws : nullptr));
    };
  }

  // A hole's centre lies anywhere, so it may reach over the edge.
  ImageTransform Cutout(const TransformParams::Cutout& params) const {
    return [holes = Size(params, "num_holes", params.num_holes()), side = Size(params, "length", params.length())](
               Image& image, Draws& draws) {
      for (int hole = 0; hole < holes; ++hole) {
        const int y = draws.UpTo(image.height - 1) - side / 2, x = draws.UpTo(image.width - 1) - side / 2;
        const int top = std::max(0, y), left = std::max(0, x);
        Blacken(image, {top, left, std::min(image.height, y + side) - top, std::min(image.width, x + side) - left});
      }
    };
  }

  ImageTransform Flip(const proto::Message& params, void (*flip)(Image&)) const {
    return [chance = proto::InRange(params, "p", proto::kFraction, sources_), flip](Image& image, Draws& draws) {
      if (draws.Uniform() < chance) flip(image);
    };
  }

  ImageTransform Pad(const TransformParams::Pad& params) const {
    return [border = Size(params, "pad", params.pad(), 0)](Image& image, Draws&) { image = Padded(image, border); };
  }

  // About the centre: a shear along the rows, a rotation, a scaling, and then the shift.
  ImageTransform RandomAffine(const TransformParams::RandomAffine& params) const {
    constexpr double kDegree = std::numbers::pi / 180;
    const Span turns = SpanOf(params, "rotate_min", "rotate_max", proto::kFinite);
    const Span shears = SpanOf(params, "shear_min", "shear_max", {-89, 89, "from -89 to 89"});
    const Span scales = params.scale_min() == 0 && params.scale_max() == 0
                            ? Span{1, 1}
                            : SpanOf(params, "scale_min", "scale_max", {1e-3, 1e3, "from 0.001 to 1000"});
    const double down = proto::InRange(params, "translate_h", proto::kFraction, sources_);
    const double across = proto::InRange(params, "translate_w", proto::kFraction, sources_);
    return [=](Image& image, Draws& draws) {
      const double turn = kDegree * draws.Uniform(turns.low, turns.high),
                   shear = kDegree * draws.Uniform(shears.low, shears.high);
      const double divisor = draws.Uniform(scales.low, scales.high) * std::cos(shear);
      const double x = (image.width - 1) / 2.0, y = (image.height - 1) / 2.0;
      const double to_x = x + std::round(draws.Uniform(-across, across) * image.width),
                   to_y = y + std::round(draws.Uniform(-down, down) * image.height);
      const double a = std::cos(turn + shear) / divisor, b = std::sin(turn + shear) / divisor;
      const double c = -std::sin(turn) / divisor, d = std::cos(turn) / divisor;
      image = Warped(image, {a, b, x - a * to_x - b * to_y, c, d, y - c * to_x - d * to_y});
    };
  }

  ImageTransform RandomResizedCrop(const TransformParams::RandomResizedCrop& params) const {
    const int tries = augments_ ? 10 : 0;
    const bool has_limits = params.scale_min() != 0;
    const Span areas = has_limits ? SpanOf(params, "scale_min", "scale_max", proto::kFraction) : Span{0.08, 1};
    const Span aspects =
        has_limits ? SpanOf(params, "ar_min", "ar_max", {1e-3, 1e3, "from 0.001 to 1000"}) : Span{0.75, 4.0 / 3};
    return [=, size = ExtentOf(params), filter = FilterOf(params)](Image& image, Draws& draws) {
      const int side = std::min(image.height, image.width);
      Rectangle part = Within(image, {side, side}, nullptr);
      for (int attempt = 0; attempt < tries; ++attempt) {
        const double area = draws.Uniform(areas.low, areas.high) * image.height * image.width;
        const double aspect = draws.Uniform(aspects.low, aspects.high);
        Extent crop = {static_cast<int>(std::sqrt(area / aspect)), static_cast<int>(std::sqrt(area * aspect))};
        if (draws.Uniform() < 0.5) std::swap(crop.height, crop.width);
        if (crop.height < 1 || crop.width < 1 || crop.height > image.height || crop.width > image.width) continue;
        part = Within(image, crop, &draws);
        break;
      }
      image = Resized(image, part, size, filter);
    };
  }

  ImageTransform Resize(const TransformParams::Resize& params) const {
    return [size = ExtentOf(params), filter = FilterOf(params)](Image& image, Draws&) {
      image = Resized(image, AllOf(image), size, filter);
    };
  }

  // Resizes to at least height x width, and crops.
  ImageTransform ZoomedCrop(const auto& params, bool is_random) const {
    const Extent size = ExtentOf(params);
    const Extent crop = {Size(params, "crop_height", params.crop_height()),
                         Size(params, "crop_width", params.crop_width())};
    if (crop.height > size.height || crop.width > size.width)
      throw Error(sources_.Of(params), "the crop is larger than the resized image");
    if (const std::optional<Filter> filter = FilterOf(params)) {
      return [=](Image& image, Draws& draws) {
        image = ResizedThenCropped(image, size, crop, *filter, is_random ? &draws : nullptr);
      };
    }
    // LBANN crops first.
    return [=](Image& image, Draws& draws) {
      const double zoom = std::min(1.0 * image.height / size.height, 1.0 * image.width / size.width);
      const Extent zoomed = {std::max(1, Rounded(crop.height * zoom)), std::max(1, Rounded(crop.width * zoom))};
      image = Resampled(image, Within(image, zoomed, is_random ? &draws : nullptr), crop.height, crop.width);
    };
  }

  const proto::SourceMap& sources_;
  bool augments_;
};

}  // namespace

std::vector<ImageTransform> ReadImageTransforms(const ReaderSpec& spec, bool augment) {
  const ImageTransformReader reader(spec.sources, augment);
  std::vector<ImageTransform> transforms;
  for (const TransformParams& params : spec.params.transforms()) {
    if (ImageTransform transform = reader.Read(params)) transforms.push_back(std::move(transform));
  }
  return transforms;
}

}  // namespace weft::runtime
