//! Hairspring's Vulkan backend.
