// Classifies an image with a model from `imgcls export format=torchscript`.
//
//   classify model.pt image.ppm
//
// It reads binary PPM, so that it needs nothing but libtorch. With OpenCV, put cv::imread in read_ppm's place.
#include <torch/script.h>

#include <fstream>
#include <iostream>
#include <sstream>

// 1 x 3 x height x width.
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
  return pixels.permute({2, 0, 1}).unsqueeze(0);
}

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("Usage: classify model.pt image.ppm");
  torch::jit::ExtraFilesMap about{{"classes.txt", ""}};
  auto model = torch::jit::load(argv[1], at::kCPU, about);
  const c10::InferenceMode no_gradients;
  const auto output = model.forward({read_ppm(argv[2])}).toTensor()[0];  // the model resizes it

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
