using System;
using System.Collections;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.Globalization;
using System.IO;
using System.Text;
#if NETFRAMEWORK
using System.Runtime.Serialization.Json;
using System.Xml;
#else
using System.Text.Json;
#endif

namespace Postroad.Messaging.Http
{
    /// <summary>A JSON object to send, which the runtime's JSON writer writes.</summary>
    internal sealed class Fields
    {
        /// <summary>Stands for null, which Mono's compiler cannot mark in a list.</summary>
        private static readonly object Nothing = new object();

        private readonly List<KeyValuePair<string, object>> fields = new List<KeyValuePair<string, object>>();

        /// <summary>Adds text, a number, a flag, bytes, another object, a list of those, or null.</summary>
        internal Fields With(string name, [AllowNull] object value)
        {
            fields.Add(new KeyValuePair<string, object>(name, value ?? Nothing));
            return this;
        }

        public override string ToString()
        {
            var utf8 = new MemoryStream();
#if NETFRAMEWORK
            using (var writer = JsonReaderWriterFactory.CreateJsonWriter(utf8))
            {
                Write(writer, "root", this);
            }
#else
            using (var writer = new Utf8JsonWriter(utf8))
            {
                Write(writer, this);
            }
#endif
            return Encoding.UTF8.GetString(utf8.ToArray());
        }

        private static string Digits(object number) => Convert.ToString(number, CultureInfo.InvariantCulture) ?? "";

#if NETFRAMEWORK
        // The framework's writer takes JSON as XML, with the kind of each value in its attribute "type".
        private static void Write(XmlWriter writer, string name, object value)
        {
            writer.WriteStartElement(name);
            if (value is string text)
            {
                // Half of a surrogate pair becomes U+FFFD, as it does in System.Text.Json.
                writer.WriteString(Encoding.UTF8.GetString(Encoding.UTF8.GetBytes(text)));
            }
            else if (value is byte[] bytes)
            {
                writer.WriteBase64(bytes, 0, bytes.Length);
            }
            else if (value is Fields inner)
            {
                writer.WriteAttributeString("type", "object");
                inner.fields.ForEach(field => Write(writer, field.Key, field.Value));
            }
            else if (value is IEnumerable items)
            {
                writer.WriteAttributeString("type", "array");
                foreach (var item in items)
                {
                    Write(writer, "item", item);
                }
            }
            else if (value is bool flag)
            {
                writer.WriteAttributeString("type", "boolean");
                writer.WriteValue(flag);
            }
            else if (value == Nothing)
            {
                writer.WriteAttributeString("type", "null");
            }
            else
            {
                writer.WriteAttributeString("type", "number");
                writer.WriteString(Digits(value));
            }
            writer.WriteEndElement();
        }
#else
        private static void Write(Utf8JsonWriter writer, object value)
        {
            switch (value)
            {
                case string text:
                    writer.WriteStringValue(text);
                    break;
                case byte[] bytes:
                    writer.WriteBase64StringValue(bytes);
                    break;
                case Fields inner:
                    writer.WriteStartObject();
                    foreach (var field in inner.fields)
                    {
                        writer.WritePropertyName(field.Key);
                        Write(writer, field.Value);
                    }
                    writer.WriteEndObject();
                    break;
                case IEnumerable items:
                    writer.WriteStartArray();
                    foreach (var item in items)
                    {
                        Write(writer, item);
                    }
                    writer.WriteEndArray();
                    break;
                case bool flag:
                    writer.WriteBooleanValue(flag);
                    break;
                default:
                    writer.WriteRawValue(value == Nothing ? "null" : Digits(value));
                    break;
            }
        }
#endif
    }
}
