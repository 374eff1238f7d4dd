// Classifies an image with a model from `imgcls export format=torchscript`.
//
//   classify model.pt image.ppm
//
// It reads binary PPM, so that it needs nothing but libtorch. With OpenCV, put cv::imread in read_ppm's place.
#include <torch/script.h>

#include <fstream>
#include <iostream>
#include <sstream>

// 3 x height x width, from 0 to 255.
at::Tensor read_ppm(const char* path) {
  std::ifstream file(path, std::ios::binary);
  std::string magic;
  int64_t width = 0, height = 0, white = 0;
  file >> magic >> width >> height >> white;
  file.get();
  if (magic != "P6" || white != 255 || width < 1 || height < 1)
    throw std::runtime_error("The image must be an 8-bit binary PPM with no comments.");
  auto pixels = at::empty({height, width, 3}, at::kByte);
  if (!file.read(static_cast<char*>(pixels.data_ptr()), pixels.numel()))
    throw std::runtime_error("The image is cut short.");
  return pixels.permute({2, 0, 1}).to(at::kFloat);
}

// How much of each old pixel lies in each new one, as in OpenCV's INTER_AREA.
at::Tensor area_weights(int64_t from, int64_t to) {
  const double step = static_cast<double>(from) / to;
  const auto old_start = at::arange(from, at::kFloat), new_start = at::arange(to, at::kFloat).unsqueeze(1) * step;
  return (at::minimum(old_start + 1, new_start + step) - at::maximum(old_start, new_start)).clamp_min(0) / step;
}

at::Tensor stretch(at::Tensor image, int64_t height, int64_t width) {
  const auto down = area_weights(image.size(1), std::min(height, image.size(1)));
  const auto across = area_weights(image.size(2), std::min(width, image.size(2)));
  image = down.matmul(image).matmul(across.t()).round().unsqueeze(0);
  return at::upsample_bilinear2d(image, {height, width}, /*align_corners=*/false).round();
}

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("Usage: classify model.pt image.ppm");
  torch::jit::ExtraFilesMap about{{"classes.txt", ""}, {"input.txt", ""}};
  auto model = torch::jit::load(argv[1], at::kCPU, about);
  int64_t channels, height, width;
  std::string resize;
  std::istringstream(about["input.txt"]) >> channels >> height >> width >> resize;
  if (resize != "stretch") throw std::runtime_error("Add data.resize=" + resize + " to this example.");

  auto image = stretch(read_ppm(argv[2]), height, width);
  if (channels == 1) image = (image * at::tensor({0.299f, 0.587f, 0.114f}).view({1, 3, 1, 1})).sum(1, true).round();
  const c10::InferenceMode no_gradients;
  const auto output = model.forward({image.to(at::kByte)}).toTensor()[0];

  // Each class and its probability, the likeliest first; in regression, the number.
  std::vector<std::string> classes;
  std::istringstream names(about["classes.txt"]);
  for (std::string name; std::getline(names, name);) classes.push_back(name);
  const auto order = output.argsort(0, /*descending=*/true);
  for (int64_t rank = 0; rank < order.size(0); ++rank) {
    const auto index = order[rank].item<int64_t>();
    std::cout << (classes.empty() ? "value" : classes[index]) << '\t' << output[index].item<float>() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
